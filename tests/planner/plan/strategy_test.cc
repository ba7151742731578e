#include "planner/plan/strategy.h"

#include "planner/rules/catalog.h"
#include "planner/rules/graph_builder.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

const DeviceMatrix& two_by_two() {
  static const DeviceMatrix matrix = parse_device_matrix("dp=2,tp=2");
  return matrix;
}

Rule rule_of_last(GraphBuilder builder, TensorId output) {
  const Graph graph = std::move(builder).finish({output});
  return rule_for(call_of(graph, graph.operators.back()));
}

// One entry per factor, in the form of a layout.
Strategy strategy(const std::string& factors) { return {parse_layout(factors, two_by_two()).dims}; }

std::vector<std::string> texts(const std::vector<Placement>& placements,
                               Layout Placement::* which) {
  std::vector<std::string> found;
  found.reserve(placements.size());
  for (const Placement& placement : placements)
    found.push_back(to_text(placement.*which, two_by_two()));
  return found;
}

using Texts = std::vector<std::string>;

Rule linear_with_bias() {
  GraphBuilder builder("test");
  const TensorId y = builder.apply("y", "linear",
                                   {builder.input("x", {4, 6}, DType::kFloat32),
                                    builder.parameter("w", {8, 6}), builder.parameter("b", {8})});
  return rule_of_last(std::move(builder), y);
}

TEST_CASE("a gradient is pending where the work is split and the operand is not") {
  const OperatorLayouts column =
      layouts_for(linear_with_bias(), strategy("dp,_,tp")).value_or(OperatorLayouts());
  CHECK(texts(column.inputs, &Placement::value) == Texts{"dp,_", "tp,_", "tp"});
  CHECK(texts(column.inputs, &Placement::gradient) ==
        Texts{"dp,_/sum=tp", "tp,_/sum=dp", "tp/sum=dp"});
  CHECK(texts(column.outputs, &Placement::value) == Texts{"dp,tp"});
}

TEST_CASE("a bias joins a pending sum once, and its gradient is not multiplied") {
  const OperatorLayouts row =
      layouts_for(linear_with_bias(), strategy("dp,tp,_")).value_or(OperatorLayouts());
  CHECK(texts(row.inputs, &Placement::value) == Texts{"dp,tp", "_,tp", "_/sum=tp"});
  CHECK(texts(row.inputs, &Placement::gradient) == Texts{"dp,tp", "_,tp/sum=dp", "_/sum=dp"});
  CHECK(texts(row.outputs, &Placement::value) == Texts{"dp,_/sum=tp"});
  CHECK(texts(row.outputs, &Placement::gradient) == Texts{"dp,_"});
}

TEST_CASE("a split inner factor of a flattened dimension is a strided layout, or impossible") {
  const auto flatten = [](const Shape& from) {
    GraphBuilder builder("test");
    const TensorId y =
        builder.reshape("y", builder.input("x", from, DType::kFloat32), {from[0] * from[1]});
    return rule_of_last(std::move(builder), y);
  };
  const OperatorLayouts both =
      layouts_for(flatten({6, 4}), strategy("dp,tp")).value_or(OperatorLayouts());
  CHECK(texts(both.outputs, &Placement::value) == Texts{"dp.3.tp"});
  CHECK(layouts_for(flatten({6, 5}), strategy("dp,tp")).has_value());
  CHECK_FALSE(layouts_for(flatten({5, 4}), strategy("dp,_")).has_value());
}

TEST_CASE("a loss over a split vocabulary exchanges row statistics, and counts labels once") {
  GraphBuilder builder("test");
  const TensorId loss = builder.apply("loss", "cross_entropy",
                                      {builder.input("logits", {6, 11}, DType::kFloat32),
                                       builder.input("labels", {6}, DType::kInt64)});
  const std::vector<Exchange> exchanges =
      exchanges_for(rule_of_last(std::move(builder), loss), strategy("dp,tp"));
  CHECK(exchanges ==
        std::vector<Exchange>{{"label_count", Reduction::kSum, Pass::kStep, {0}, 4},
                              {"maximum", Reduction::kMax, Pass::kForward, {1}, 12},
                              {"sum_of_exponentials", Reduction::kSum, Pass::kForward, {1}, 12},
                              {"label_logit", Reduction::kSum, Pass::kForward, {1}, 12}});
}

}  // namespace
}  // namespace shardplan
