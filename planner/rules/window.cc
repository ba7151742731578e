// Operators whose outputs each read a window of the input: convolution, pooling, slice and pad.
#include <algorithm>

#include "base/text.h"
#include "planner/rules/families.h"

namespace shardplan {
namespace {

constexpr int kLeadingDims = 2;  // batch and channels
constexpr int64_t kLongestWindow = int64_t{1} << 24;

// An attribute with a value for each of `dims` dimensions, or one for all.
std::vector<int64_t> per_dim(const Call& call, std::string_view name, int dims,
                             std::optional<std::vector<int64_t>> fallback, int64_t least) {
  std::vector<int64_t> values = call.integers(name, std::move(fallback));
  if (count(values) == 1) values.resize(dims, values.front());
  if (count(values) != dims) call.fail("the attribute {} needs 1 or {} values", name, dims);
  for (const int64_t value : values) {
    if (value >= least && value <= kLongestWindow) continue;
    call.fail("the attribute {} has {}; give {} to {}", name, value, least, kLongestWindow);
  }
  return values;
}

// Adds a dimension to input 0 and to the output. Where the window changes nothing they share a
// factor.
void add_slide(Rule& rule, const Window& window, int64_t input_length, int64_t output_length) {
  const FactorId output = add_factor(rule, output_length);
  FactorId input = output;
  if (window != Window() || input_length != output_length) {
    input = add_factor(rule, input_length, FactorKind::kWindowed);
    rule.slides.push_back({input, output, window});
  }
  rule.inputs[0].push_back({input});
  rule.outputs[0].push_back({output});
}

// `padding` is on both sides, unless `padding_after` says otherwise.
void add_spatial_dims(const Call& call, Rule& rule, const std::vector<int64_t>& kernel,
                      const std::vector<int64_t>& default_stride) {
  const int dims = count(kernel);
  const auto stride = per_dim(call, "stride", dims, default_stride, 1);
  const auto dilation = per_dim(call, "dilation", dims, Shape{1}, 1);
  const auto before = per_dim(call, "padding", dims, Shape{0}, 0);
  const auto after = per_dim(call, "padding_after", dims, before, 0);
  for (int dim = 0; dim < dims; ++dim) {
    const Window window = {kernel[dim], stride[dim], dilation[dim], before[dim]};
    const int64_t length = call.shape(0)[kLeadingDims + dim];
    const int64_t padded = before[dim] + length + after[dim];
    if (window.kernel > kLongestWindow || window.span() > padded) {
      call.fail(
          "a kernel of {} with dilation {} does not fit dimension {}, which is {} with padding",
          window.kernel, window.dilation, kLeadingDims + dim, padded);
    }
    add_slide(rule, window, length, ((padded - window.span()) / window.stride) + 1);
  }
}

// x[batch, in, ...], weight[out, in / groups, kernel...], bias[out] -> [batch, out, ...]
Rule conv_rule(const Call& call) {
  const Shape& x = call.shape_with_dims(0, kLeadingDims + 1);
  const Shape& weight = call.shape_with_dims(1, count(x), count(x));
  const int64_t groups = call.integer("groups", 1);
  if (groups < 1 || x[1] % groups != 0 || weight[0] % groups != 0 || weight[1] != x[1] / groups) {
    call.fail(
        "with {} groups and {} input channels, the weight must be [a multiple of the groups, "
        "channels / groups, ...], not {}",
        groups, x[1], shape_text(weight));
  }
  Rule rule;
  const FactorId batch = add_factor(rule, x[0]);
  const FactorId group = add_factor(rule, groups);
  const FactorId in = add_factor(rule, weight[1], FactorKind::kReduced);
  const Dim out = {group, add_factor(rule, weight[0] / groups)};
  rule.inputs = {{{batch}, {group, in}}};
  rule.outputs = {{{batch}, out}};
  const Shape kernel(weight.begin() + kLeadingDims, weight.end());
  add_spatial_dims(call, rule, kernel, {1});
  rule.inputs.push_back(joined({out, {in}}, add_dims(rule, kernel, FactorKind::kWhole)));
  describe_product(call, rule, {out});
  return rule;
}

// x[batch, channels, ...]. The stride is the kernel unless given.
Rule pooling(const Call& call) {
  const Shape& x = call.shape_with_dims(0, kLeadingDims + 1);
  const auto kernel = per_dim(call, "kernel", count(x) - kLeadingDims, std::nullopt, 1);
  Rule rule;
  rule.inputs = rule.outputs = {add_dims(rule, std::span(x).first(kLeadingDims))};
  add_spatial_dims(call, rule, kernel, kernel);
  return rule;
}

// Padding counts as zeros.
Rule avg_pool_rule(const Call& call) {
  Rule rule = pooling(call);
  rule.linear_sets = {{0}};
  return rule;
}

// Padding never wins. Backward needs to know which input did.
Rule max_pool_rule(const Call& call) {
  Rule rule = pooling(call);
  for (const Slide& slide : rule.slides) {
    const Window& window = slide.window;
    const int64_t last_start =
        ((rule.factors[slide.output].size - 1) * window.stride) - window.pad_before;
    if (window.pad_before >= window.span() || last_start >= rule.factors[slide.input].size) {
      call.fail("its padding is so long that a window holds nothing else");
    }
  }
  rule.scratch = {{rule.outputs[0], element_bytes(DType::kInt64), true}};
  return rule;
}

// As Python's x[start:end:step] on one dimension.
Rule slice_rule(const Call& call) {
  const int sliced = call.dim(call.integer("dim"));
  const int64_t length = call.shape(0)[sliced];
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t index = call.integer(name, fallback);
    return std::clamp<int64_t>(index < 0 ? index + length : index, 0, length);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = bound("end", length);
  const int64_t step = per_dim(call, "step", 1, Shape{1}, 1).front();
  if (start >= end) call.fail("{}:{} of a length of {} is empty", start, end, length);
  Rule rule = {.inputs = {{}}, .outputs = {{}}, .linear_sets = {{0}}};
  for (int dim = 0; dim < count(call.shape(0)); ++dim) {
    if (dim == sliced) {
      add_slide(rule, {.stride = step, .pad_before = -start}, length, ceil_div(end - start, step));
    } else {
      add_slide(rule, {}, call.shape(0)[dim], call.shape(0)[dim]);
    }
  }
  return rule;
}

// With `value`, which a pending sum would count once per device, unless it is zero.
Rule pad_rule(const Call& call) {
  const Shape& x = call.shape(0);
  const auto before = per_dim(call, "before", count(x), Shape{0}, 0);
  const auto after = per_dim(call, "after", count(x), Shape{0}, 0);
  Rule rule = {.inputs = {{}}, .outputs = {{}}};
  if (call.number("value", 0) == 0) rule.linear_sets = {{0}};
  for (int dim = 0; dim < count(x); ++dim) {
    add_slide(rule, {.pad_before = before[dim]}, x[dim], before[dim] + x[dim] + after[dim]);
  }
  return rule;
}

}  // namespace

Family window_family() {
  return {{"conv", conv_rule, 2, 3, {"stride", "dilation", "padding", "padding_after", "groups"}},
          {"max_pool",
           max_pool_rule,
           1,
           1,
           {"kernel", "stride", "dilation", "padding", "padding_after"}},
          {"avg_pool", avg_pool_rule, 1, 1, {"kernel", "stride", "padding", "padding_after"}},
          {"slice", slice_rule, 1, 1, {"dim", "start", "end", "step"}},
          {"pad", pad_rule, 1, 1, {"before", "after", "value"}}};
}

}  // namespace shardplan
