// Operators that rearrange elements without changing them.
#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "planner/rules/families.h"

namespace shardplan {
namespace {

constexpr int kMostPieces = 1024;

Rule rearranging(const Call& call, Kernel kernel) {
  return {.linear_sets = {all_inputs(call)}, .work = {.kernel = kernel}};
}

// Hands out a shape's elements to factors, major first.
class ShapeWalk {
 public:
  explicit ShapeWalk(const Shape& shape) : left_(shape), dims_(shape.size()) { skip_spent(); }

  bool done() const { return dim_ == left_.size(); }
  int64_t left_in_dim() const { return left_[dim_]; }
  int64_t taken() const { return taken_; }
  const Dims& dims() const { return dims_; }

  void take(const Rule& rule, FactorId factor) {
    dims_[dim_].push_back(factor);
    left_[dim_] /= rule.factors[factor].size;
    taken_ *= rule.factors[factor].size;
    skip_spent();
  }

 private:
  void skip_spent() {
    while (!done() && left_[dim_] == 1) ++dim_;
  }

  Shape left_;
  Dims dims_;
  size_t dim_ = 0;
  int64_t taken_ = 1;
};

// The shapes share their common divisors as factors: [8,4] to [2,16] is `(ab)c->a(bc)`.
// Where they have none, each side gets whole factors of its own until they line up again.
Rule reshape_rule(const Call& call) {
  const Shape& target = call.declared_output(0).shape;
  if (product(call.shape(0)) != product(target)) {
    call.fail("{} has {} elements, but {} has {}", shape_text(call.shape(0)),
              product(call.shape(0)), shape_text(target), product(target));
  }
  Rule rule = rearranging(call, Kernel::kView);
  ShapeWalk from(call.shape(0));
  ShapeWalk to(target);
  while (!from.done() || !to.done()) {
    const bool aligned = from.taken() == to.taken();
    const int64_t common = aligned ? std::gcd(from.left_in_dim(), to.left_in_dim()) : 1;
    if (common > 1) {
      const FactorId shared = add_factor(rule, common);
      from.take(rule, shared);
      to.take(rule, shared);
    } else {
      ShapeWalk& behind = from.taken() <= to.taken() ? from : to;
      behind.take(rule, add_factor(rule, behind.left_in_dim(), FactorKind::kWhole));
    }
  }
  rule.inputs = {from.dims()};
  rule.outputs = {to.dims()};
  return rule;
}

Rule transpose_rule(const Call& call) {
  Rule rule = rearranging(call, Kernel::kView);
  rule.inputs = {add_dims(rule, call.shape(0))};
  rule.outputs.resize(1);
  const std::vector<int64_t> order = call.integers("order");
  for (const int64_t dim : order) rule.outputs[0].push_back(rule.inputs[0][call.dim(dim)]);
  if (!std::ranges::is_permutation(rule.inputs[0], rule.outputs[0])) {
    call.fail("the order {} must name each dimension of {} once", shape_text(order),
              shape_text(call.shape(0)));
  }
  return rule;
}

Rule expand_rule(const Call& call) {
  Rule rule = rearranging(call, Kernel::kStreaming);
  rule.outputs = {add_dims(rule, call.declared_output(0).shape)};
  rule.inputs = {broadcast_dims(call, rule, rule.outputs[0], call.shape(0))};
  return rule;
}

struct Pieces {
  Dims together;
  std::vector<Dims> apart;
};

// Equal pieces share a factor, so `3.tp` on a fused QKV passes as `tp` to each of them.
// Unequal pieces have none in common, and the dimension stays whole.
Pieces add_pieces(Rule& rule, const Shape& shape, int dim, const std::vector<int64_t>& lengths) {
  Shape first = shape;
  first[dim] = lengths.front();
  const Dims dims = add_dims(rule, first);
  Pieces pieces = {dims, std::vector<Dims>(lengths.size(), dims)};
  if (std::ranges::count(lengths, lengths.front()) == count(lengths)) {
    pieces.together[dim] = {add_factor(rule, count(lengths), FactorKind::kWhole), dims[dim][0]};
    return pieces;
  }
  rule.factors[dims[dim][0]].kind = FactorKind::kWhole;
  pieces.together[dim] = {add_factor(rule, shape[dim], FactorKind::kWhole)};
  for (int piece = 1; piece < count(lengths); ++piece) {
    pieces.apart[piece][dim] = {add_factor(rule, lengths[piece], FactorKind::kWhole)};
  }
  return pieces;
}

Rule split_rule(const Call& call) {
  const int dim = call.dim(call.integer("dim"));
  const int64_t length = call.shape(0)[dim];
  const std::vector<int64_t> lengths =
      call.integers("lengths", Shape(call.outputs.size(), length / count(call.outputs)));
  if (lengths.empty() || count(lengths) > kMostPieces || std::ranges::min(lengths) < 1 ||
      std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, checked_add) != length) {
    call.fail("dimension {} has length {}, which does not split into {}", dim, length,
              shape_text(lengths));
  }
  Rule rule = rearranging(call, Kernel::kView);
  Pieces pieces = add_pieces(rule, call.shape(0), dim, lengths);
  rule.inputs = {std::move(pieces.together)};
  rule.outputs = std::move(pieces.apart);
  return rule;
}

Rule concat_rule(const Call& call) {
  const int dim = call.dim(call.integer("dim"));
  Shape shape = call.shape(0);
  std::vector<int64_t> lengths;
  for (int input = 0; input < call.input_count(); ++input) {
    shape[dim] = call.shape_with_dims(input, count(shape), count(shape))[dim];
    call.expect_shape(input, shape);
    lengths.push_back(shape[dim]);
  }
  shape[dim] = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  Rule rule = rearranging(call, Kernel::kStreaming);
  Pieces pieces = add_pieces(rule, shape, dim, lengths);
  rule.inputs = std::move(pieces.apart);
  rule.outputs = {std::move(pieces.together)};
  rule.work.passes_gradient = true;
  return rule;
}

}  // namespace

Family shape_family() {
  return {{"reshape", reshape_rule},
          {"transpose", transpose_rule, 1, 1, {"order"}},
          {"expand", expand_rule},
          {"split", split_rule, 1, 1, {"dim", "lengths"}},
          {"concat", concat_rule, 1, kMostPieces, {"dim"}}};
}

}  // namespace shardplan
