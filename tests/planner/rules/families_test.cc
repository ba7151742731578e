#include <algorithm>

#include "base/text.h"
#include "tests/planner/rules/lone_operator.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

using Sets = std::vector<std::vector<int>>;

// The rule's text, then the shape of its first output.
std::string described(const Rule& rule) {
  std::string shape = shape_text(shape_of(rule, rule.outputs[0]));
  std::erase(shape, ' ');
  return to_text(rule) + " " + shape;
}

Rule attention_over(int64_t key_heads, const Attributes& attributes = {}) {
  const Operand keys = floats({2, 16, key_heads, 4});
  return lone_rule("attention", {floats({2, 16, 8, 4}), keys, keys}, attributes);
}

TEST_CASE("A linear layer reduces its input features, and adds its bias once") {
  const Rule rule = lone_rule("linear", {floats({2, 3, 4}), floats({5, 4}), floats({5})});
  CHECK(described(rule) == "abc,dc,d->abd reduced=c [2,3,5]");
  CHECK(rule.added_once == std::vector{2});
  CHECK(rule.linear_sets == Sets{{0, 2}, {1, 2}});
  CHECK(described(lone_rule("linear", {floats({2, 4}), floats({4, 5})}, {{"transposed", true}})) ==
        "ab,bc->ac reduced=b [2,5]");
}

TEST_CASE("A frozen weight halves backward, and its input is not kept") {
  const Rule rule = lone_rule("linear", {floats({2, 4}), {.shape = {5, 4}, .frozen = true}});
  CHECK(rule.work.backward_flops == 2);
  CHECK(rule.saved_inputs == std::vector{1});
}

TEST_CASE("A matmul broadcasts its stacks and honours transposes") {
  CHECK(described(lone_rule("matmul", {floats({6, 1, 2, 3}), floats({5, 3, 4})})) ==
        "a1cd,bde->abce reduced=d [6,5,2,4]");
  CHECK(described(lone_rule("matmul", {floats({3, 2}), floats({4, 3})},
                            {{"transpose_a", true}, {"transpose_b", true}})) ==
        "ba,cb->ac reduced=b [2,4]");
}

TEST_CASE("Elementwise operators broadcast") {
  CHECK(described(lone_rule("add", {floats({2, 1, 4}), floats({3, 1})})) == "a1c,b1->abc [2,3,4]");
}

TEST_CASE("A pending sum passes only through what is linear") {
  const Operand x = floats({4});
  CHECK(lone_rule("add", {x, x}).linear_sets == Sets{{0, 1}});
  CHECK(lone_rule("mul", {x, x}).linear_sets == Sets{{0}, {1}});
  CHECK(lone_rule("div", {x, x}).linear_sets == Sets{{0}});
  CHECK(lone_rule("relu", {x}).linear_sets.empty());
  CHECK(lone_rule("shift", {x}, {{"amount", 10.0}}).linear_sets.empty());
  CHECK(lone_rule("cast", {x}, {{"dtype", std::string("int32")}}).linear_sets.empty());
  CHECK(lone_rule("div", {indices({4}), indices({4})}).linear_sets.empty());
}

TEST_CASE("An addition hands its gradient on as it is, but a change of sign does not") {
  const Operand x = floats({4});
  CHECK(lone_rule("add", {x, x}).work.passes_gradient);
  CHECK_FALSE(lone_rule("sub", {x, x}).work.passes_gradient);
  CHECK_FALSE(lone_rule("neg", {x}).work.passes_gradient);
}

TEST_CASE("Attention never splits a head, and groups query heads by their keys") {
  const Rule rule = attention_over(2);
  CHECK(described(rule) == "ab(de)f,acdf,acdf->ab(de)f whole=cf [2,16,8,4]");
  CHECK(shape_of(rule, {{3}, {4}}) == Shape{2, 4});
  CHECK(described(lone_rule("rotary", {floats({2, 8, 16, 4}), indices({16})},
                            {{"heads_first", true}})) == "acbd,b->acbd whole=d [2,8,16,4]");
}

TEST_CASE("A causal mask halves a fused kernel's work, and a short window evens it out") {
  const Work causal = attention_over(8, {{"causal", true}}).work;
  const Work windowed = attention_over(8, {{"causal", true}, {"window", int64_t{4}}}).work;
  CHECK(attention_over(8).work.forward_flops == 4);
  CHECK(causal.forward_flops == 2);
  CHECK(causal.rising_along == 1);
  CHECK(windowed.forward_flops == 4 * ((16 * 4) - 8) / 256.0);
  CHECK_FALSE(windowed.rising_along.has_value());
}

TEST_CASE("Lookups, losses, norms and reductions say what a split entails") {
  const Operand x = floats({2, 3, 4});
  CHECK(described(lone_rule("embedding", {floats({9, 4}), indices({2, 3})})) ==
        "cd,ab->abd looked_up=c [2,3,4]");
  CHECK(described(lone_rule("cross_entropy", {x, indices({2, 3})})) ==
        "abc,ab-> reduced=ab normalized=c []");
  CHECK(described(lone_rule("rms_norm", {x, floats({4})})) == "abc,c->abc whole=c [2,3,4]");
  CHECK(described(lone_rule("softmax", {x}, {{"dim", int64_t{1}}})) == "abc->abc whole=b [2,3,4]");
  CHECK(described(lone_rule("mean", {x}, {{"dims", Shape{0, -1}}, {"keep_dims", true}})) ==
        "abc->1b1 reduced=ac [1,3,1]");
  CHECK(described(lone_rule("max", {x}, {{"dims", Shape{1}}})) == "abc->ac normalized=b [2,4]");
}

TEST_CASE("Rearranging shares a factor only between equal pieces") {
  const Attributes last = {{"dim", int64_t{-1}}};
  CHECK(described(lone_rule("split", {floats({2, 12})}, last, {{2, 4}, {2, 4}, {2, 4}})) ==
        "a(cb)->ab,ab,ab whole=c [2,4]");
  CHECK(described(lone_rule("concat", {floats({2, 3}), floats({2, 5})}, last)) ==
        "ab,ad->ac whole=bcd [2,8]");
  CHECK(described(lone_rule("transpose", {floats({2, 3, 4})}, {{"order", Shape{2, 0, 1}}})) ==
        "abc->cab [4,2,3]");
  CHECK(described(lone_rule("expand", {floats({1, 4})}, {}, {{2, 3, 4}})) == "1c->abc [2,3,4]");
}

TEST_CASE("A rule with more factors than letters numbers the rest") {
  std::vector<Operand> pieces(200, floats({2}));
  pieces[0] = floats({3});
  CHECK_THAT(to_text(lone_rule("concat", pieces, {{"dim", int64_t{0}}})),
             mentions("Y,Z,<52>,<53>") && mentions("<200>->b"));
}

TEST_CASE("An operator without a rule is kept whole") {
  CHECK(described(lone_rule("fft", {floats({2, 8})}, {}, {{2, 5}})) == "ab->cd whole=abcd [2,5]");
  CHECK_THROWS_WITH(lone_rule("linaer", {floats({2, 8})}), mentions("linear"));
}

TEST_CASE("Unsuitable operands are refused with the operator and the numbers") {
  const Operand x = floats({2, 4});
  CHECK_THROWS_WITH(lone_rule("matmul", {x, floats({5, 3})}),
                    mentions(in_quotes("op")) && mentions("lengths are 4 and 5"));
  CHECK_THROWS_WITH(lone_rule("linear", {x, floats({3, 5})}), mentions(shape_text(Shape{3, 4})));
  CHECK_THROWS_WITH(lone_rule("add", {x, floats({3})}), mentions("do not broadcast"));
  CHECK_THROWS_WITH(lone_rule("add", {x}), mentions("1 inputs, but takes 2"));
  CHECK_THROWS_WITH(attention_over(3), mentions("3 key-value heads do not divide 8"));
  CHECK_THROWS_WITH(lone_rule("embedding", {x, x}), mentions("int32 or int64"));
  CHECK_THROWS_WITH(lone_rule("reshape", {x}, {}, {{9}}), mentions("has 8 elements"));
}

TEST_CASE("Unsuitable attributes are refused with the operator and the numbers") {
  const Operand x = floats({2, 4});
  CHECK_THROWS_WITH(lone_rule("softmax", {x}, {{"dim", int64_t{2}}}), mentions("no dimension 2"));
  CHECK_THROWS_WITH(lone_rule("softmax", {x}, {{"dim", true}}), mentions("must be an integer"));
  CHECK_THROWS_WITH(lone_rule("softmax", {x}, {{"axis", true}}), mentions("no attribute"));
  CHECK_THROWS_WITH(lone_rule("scale", {x}), mentions("needs the attribute factor"));
  CHECK_THROWS_WITH(lone_rule("dropout", {x}, {{"probability", 1.5}}), mentions("is 1.5"));
  CHECK_THROWS_WITH(lone_rule("sum", {x}, {{"dims", Shape{1, -1}}}), mentions("twice"));
  CHECK_THROWS_WITH(lone_rule("transpose", {x}, {{"order", Shape{0, 0}}}), mentions("once"));
  CHECK_THROWS_WITH(lone_rule("cast", {x}, {{"dtype", std::string("float7")}}),
                    mentions(in_quotes("op")) && mentions("float7"));
}

}  // namespace
}  // namespace shardplan
