// The import of ONNX models, given as plain values. Real files are in tests/clients/python.
#include <algorithm>

#include "base/errors.h"
#include "planner/import/onnx/import.h"
#include "tests/support/catch.h"

namespace shardplan::onnx_import {
namespace {

constexpr int64_t kOnnxFloat = 1;
constexpr int64_t kOnnxInt64 = 7;

Node node_of(std::string type, std::vector<std::string> inputs, std::string output,
             NodeAttributes attributes = {}) {
  return {.type = std::move(type),
          .inputs = std::move(inputs),
          .outputs = {std::move(output)},
          .attributes = std::move(attributes)};
}

// With the input x, [batch, seq, 12].
Model model_with(std::vector<Stored> initializers, std::vector<Node> nodes, int64_t opset = 18) {
  const Declared x = {"x", kOnnxFloat, {{{.symbol = "batch"}, {.symbol = "seq"}, {.fixed = 12}}}};
  return {"test", opset, {{x}, std::move(initializers), std::move(nodes), {"y"}}};
}

Graph graph_from(const Model& model) { return import_model(model, {64, 5}).graph; }

const Tensor& tensor_called(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.tensors, name, &Tensor::name);
  REQUIRE(found != graph.tensors.end());
  return *found;
}

TEST_CASE("arithmetic on shapes leaves no operator") {
  const Graph graph = graph_from(model_with(
      {{"tail", {2}, kOnnxInt64, Elements{-1, 4}}, {"places", {2}, kOnnxInt64, Elements{0, -2}}},
      {node_of("Shape", {"x"}, "shape"), node_of("Gather", {"shape", "places"}, "head"),
       node_of("Concat", {"head", "tail"}, "target", {{"axis", {{0}}}}),
       node_of("Reshape", {"x", "target"}, "y")}));
  CHECK(graph.operators.size() == 1);
  CHECK(tensor_called(graph, "y").shape == Shape{2, 5, 3, 4});
}

TEST_CASE("a constant with the batch's length is written for one sample") {
  const Graph graph = graph_from(model_with(
      {}, {node_of("Shape", {"x"}, "shape"), node_of("ConstantOfShape", {"shape"}, "zeros"),
           node_of("Add", {"x", "zeros"}, "y")}));
  CHECK(tensor_called(graph, "zeros").shape == Shape{1, 5, 12});
  CHECK(batch_length(graph) == 2);
}

TEST_CASE("a model that needs its whole batch is imported with the global one") {
  const Model model = model_with({}, {node_of("Softmax", {"x"}, "y", {{"axis", {{0}}}})});
  CHECK(batch_length(graph_from(model)) == 64);
}

TEST_CASE("a softmax spans all the later dimensions before opset 13") {
  const Node softmax = node_of("Softmax", {"x"}, "y", {{"axis", {{1}}}});
  CHECK(graph_from(model_with({}, {softmax}, 13)).operators.size() == 1);
  const Graph old = graph_from(model_with({}, {softmax}, 12));
  CHECK(old.tensors[old.operators.at(1).outputs[0]].shape == Shape{2, 60});
}

TEST_CASE("weights are parameters, under their module's name, and buffers are not") {
  Node product = node_of("MatMul", {"turned", "onnx::MatMul_7"}, "y");
  product.module = "layers.0.up";
  const Graph graph =
      graph_from(model_with({{"onnx::MatMul_7", {12, 8}, kOnnxFloat},
                             {"rotary.inv_freq", {12}, kOnnxFloat},
                             {"unread", {100}, kOnnxFloat}},
                            {node_of("Mul", {"x", "rotary.inv_freq"}, "turned"), product}));
  CHECK(parameter_count(graph) == 96);
  CHECK(tensor_called(graph, "layers.0.up.weight").needs_gradient);
}

TEST_CASE("an ONNX node with too few inputs is refused, whatever its type") {
  for (const char* const type : {"Add", "Attention", "Concat", "Conv", "Einsum", "Gather", "Gemm",
                                 "MaxPool", "Pad", "Range", "Resize", "Slice", "Where"}) {
    CAPTURE(type);
    CHECK_THROWS_AS(graph_from(model_with({}, {node_of(type, {"x"}, "y")})), BadInput);
  }
}

}  // namespace
}  // namespace shardplan::onnx_import
