#include "planner/rules/graph_builder.h"

#include "tests/support/catch.h"

namespace shardplan {
namespace {

struct BuilderWithInput {
  GraphBuilder builder{"test"};
  TensorId x = builder.input("x", {2, 3, 4}, DType::kBFloat16);
};

TEST_CASE_METHOD(BuilderWithInput, "Gradients flow from parameters until they are detached") {
  const TensorId scaled = builder.apply("scaled", "mul", {x, builder.parameter("gain", {4})});
  CHECK(builder.tensor(scaled).needs_gradient);
  CHECK(builder.tensor(scaled).dtype == DType::kFloat32);
  CHECK_FALSE(builder.tensor(builder.apply("plain", "relu", {x})).needs_gradient);
  CHECK_FALSE(builder.tensor(builder.apply("stopped", "detach", {scaled})).needs_gradient);
}

TEST_CASE_METHOD(BuilderWithInput, "A tied weight has two names and counts once") {
  const TensorId weight = builder.parameter("table", {5, 4});
  builder.alias(weight, "head");
  const TensorId y = builder.apply("y", "linear", {x, builder.find("head")});
  CHECK(parameter_count(std::move(builder).finish({y})) == 20);
}

TEST_CASE_METHOD(BuilderWithInput, "Impossible tensors are refused") {
  CHECK_THROWS_WITH(builder.parameter("w", {4, 0}), mentions("at least 1"));
  CHECK_THROWS_WITH(builder.parameter("w", Shape(13, 1)), mentions("13 dimensions"));
  CHECK_THROWS_WITH(builder.parameter("w", Shape(3, 1 << 30)), mentions("over the limit"));
  CHECK_THROWS_WITH(builder.parameter("w", {4}, DType::kInt32), mentions("cannot have a gradient"));
  CHECK_THROWS_WITH(builder.input("y", {5}, DType::kInt64), mentions("a batch of 5"));
  CHECK_THROWS_WITH(
      builder.declare({.name = "y", .shape = {2}, .kind = TensorKind::kInput, .batch_dim = 1}),
      mentions("no dimension 1"));
}

TEST_CASE_METHOD(BuilderWithInput, "Names are unique and known") {
  builder.apply("y", "relu", {x});
  CHECK_THROWS_WITH(builder.parameter("x", {4}), mentions("two tensors are named"));
  CHECK_THROWS_WITH(builder.apply("y", "relu", {x}), mentions("two operators are named"));
  CHECK_THROWS_WITH(builder.parameter("", {4}), mentions("empty name"));
  CHECK_THROWS_WITH(builder.find("z"), mentions("there is no tensor"));
}

TEST_CASE_METHOD(BuilderWithInput, "A tensor is written once, before it is read, as declared") {
  const TensorId later = builder.declare({"later", {7}});
  CHECK_THROWS_WITH(builder.apply("a", "relu", {later}), mentions("before any operator writes"));
  CHECK_THROWS_WITH(builder.add("b", "relu", {x}, {"x"}), mentions("already has a value"));
  CHECK_THROWS_WITH(builder.add("c", "relu", {x}, {"later"}), mentions("is declared as"));
  CHECK_THROWS_WITH(GraphBuilder(builder).finish({later}), mentions("no operator writes"));
}

TEST_CASE_METHOD(BuilderWithInput, "A graph's outputs are results, listed once") {
  const TensorId y = builder.apply("y", "relu", {x});
  CHECK_THROWS_WITH(GraphBuilder(builder).finish({}), mentions("no output"));
  CHECK_THROWS_WITH(GraphBuilder(builder).finish({x}), mentions("written by an operator"));
  CHECK_THROWS_WITH(GraphBuilder(builder).finish({y, y}), mentions("listed once"));
}

}  // namespace
}  // namespace shardplan
