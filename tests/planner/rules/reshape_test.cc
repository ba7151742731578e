#include "tests/planner/rules/lone_operator.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

Rule reshaping(const Shape& from, const Shape& to) {
  return lone_rule("reshape", {floats(from)}, {}, {to});
}

Shape draw_shape_with(int64_t elements) {
  Shape shape(draw(1, 4));
  for (int64_t& length : shape) {
    length = &length == &shape.back() ? elements : draw_from(divisors(elements));
    elements /= length;
  }
  return shape;
}

// Where the element at a row-major offset lies along each factor that can be split.
Shape along_free_factors(const Rule& rule, const Dims& dims, int64_t offset) {
  Shape position(rule.factors.size(), -1);
  for (int dim = count(dims) - 1; dim >= 0; --dim) {
    for (int place = count(dims[dim]) - 1; place >= 0; --place) {
      const Factor& factor = rule.factors[dims[dim][place]];
      if (factor.kind == FactorKind::kFree) position[dims[dim][place]] = offset % factor.size;
      offset /= factor.size;
    }
  }
  return position;
}

TEST_CASE("A reshape shares the common divisors of its shapes") {
  CHECK(to_text(reshaping({8, 4}, {2, 16})) == "(ab)c->a(bc)");
  CHECK(to_text(reshaping({2, 3, 5}, {3, 2, 1, 5})) == "ace->bd1e whole=abcd");
}

TEST_CASE("A split middle dimension comes out of a reshape strided, not as a block of rows") {
  CHECK(to_text(reshaping({4, 4, 4}, {8, 8})) == "a(bc)d->(ab)(cd)");
}

TEST_CASE("Splitting any free factor of a reshape picks the same elements on both sides") {
  check_property(300, [] {
    const auto elements = draw_from<int64_t>({1, 12, 30, 36, 64, 72, 120, 210});
    const Shape from = draw_shape_with(elements);
    const Shape to = draw_shape_with(elements);
    const Rule rule = reshaping(from, to);
    RC_ASSERT(shape_of(rule, rule.inputs[0]) == from);
    RC_ASSERT(shape_of(rule, rule.outputs[0]) == to);
    for (int64_t offset = 0; offset < elements; ++offset) {
      RC_ASSERT(along_free_factors(rule, rule.inputs[0], offset) ==
                along_free_factors(rule, rule.outputs[0], offset));
    }
  });
}

}  // namespace
}  // namespace shardplan
