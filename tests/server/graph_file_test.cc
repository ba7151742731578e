#include <fmt/format.h>

#include "base/errors.h"
#include "planner/import/hugging_face.h"
#include "server/graph_messages.h"
#include "server/model_file.h"
#include "tests/server/programs.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

Graph graph_in(const std::string& content) {
  const std::optional<v1::Graph> message = parse_graph_file(content);
  if (!message) throw std::invalid_argument("not a graph file");
  return from_message(*message);
}

// An input x and an operator y that reads it, with further keys in each.
std::string small_graph(const std::string& x_keys,
                        const std::string& y_keys = R"("kind": "gelu")") {
  return fmt::format(R"({{"format_version": 1,
                          "tensors": [{{"name": "x", "kind": "input", {}}}],
                          "operators": [{{"name": "y", "inputs": ["x"], {}}}]}})",
                     x_keys, y_keys);
}

// An operator without a rule, which takes any attributes.
std::string graph_with_attributes(const std::string& attributes) {
  return R"({"format_version": 1,
             "tensors": [{"name": "x", "kind": "input", "shape": [2]},
                         {"name": "y", "kind": "activation", "shape": [2]},
                         {"name": "w", "kind": "parameter", "shape": [2], "frozen": true}],
             "operators": [{"name": "y", "kind": "custom", "inputs": ["x", "w"], "attributes": )" +
         attributes + "}]}";
}

TEST_CASE("a graph file leaves out what has a default") {
  const Graph graph = graph_in(small_graph(R"("shape": [4, 8, 16])"));
  CHECK(graph.tensors[0] ==
        Tensor{"x", {4, 8, 16}, DType::kFloat32, TensorKind::kInput, false, 0, 1});
  CHECK(graph.tensors[1].name == "y");
  CHECK(graph.outputs == std::vector<TensorId>{1});
}

TEST_CASE("an input's batch and sequence can be moved or removed") {
  const auto input = [](const std::string& keys) {
    return graph_in(small_graph(R"("shape": [4, 8, 16], )" + keys)).tensors[0];
  };
  CHECK(input(R"("batch_dim": 1, "sequence_dim": 0)").batch_dim == 1);
  CHECK(input(R"("sequenceDim": 2)").sequence_dim == 2);
  CHECK_FALSE(input(R"("sequence_dim": null)").sequence_dim);
  CHECK_FALSE(input(R"("no_batch_dim": true)").batch_dim);
}

TEST_CASE("parameters are trained unless frozen") {
  CHECK(graph_in(text_in(example_path("mlp.graph.json"))).tensors[1].needs_gradient);
  CHECK_FALSE(graph_in(graph_with_attributes("{}")).tensors[2].needs_gradient);
}

TEST_CASE("attributes are plain JSON values, and keep their types") {
  const Graph graph = graph_in(graph_with_attributes(
      R"({"on": false, "n": 9007199254740993, "r": 2.0, "mode": "tanh", "dims": [1, -2]})"));
  CHECK(graph.operators[0].attributes == Attributes{{"on", false},
                                                    {"n", int64_t{9007199254740993}},
                                                    {"r", 2.0},
                                                    {"mode", std::string("tanh")},
                                                    {"dims", std::vector<int64_t>{1, -2}}});
  CHECK(from_message(to_message(graph)) == graph);
}

TEST_CASE("a graph comes back the same from a binary file") {
  const std::string config = text_in(example_path(GENERATE("gpt2.json", "llama-3-8b.json")));
  CHECK_FALSE(parse_graph_file(config));
  const Graph graph = import_hugging_face(config, 128).graph;
  const std::string binary = to_message(graph).SerializeAsString();
  CHECK(graph_in(binary) == graph);
  CHECK_THROWS_AS(graph_in(binary.substr(0, binary.size() - 1)), BadInput);
}

TEST_CASE("a faulty graph file is refused with its place") {
  const auto [content, cause] = GENERATE(table<std::string, std::string>({
      {small_graph(R"("shape": [[1, 2], [3]])"), "tensors[0].shape[0] must be"},
      {small_graph(R"("shape": [1, null, 3])"), "tensors[0].shape[1] must be"},
      {small_graph(R"("shape": [1.5])"), "tensors[0].shape[0] must be"},
      {small_graph(R"("shape": 4)"), "tensors[0].shape must be a list"},
      {small_graph(R"("shape": [4], "shape": [8])"), "\"shape\" is given twice"},
      {small_graph(R"("shape": [4],)"), "line 2"},
      {small_graph(R"("shap": [4])"), "did you mean \"shape\""},
      {small_graph(R"("shape": [4], "dtype": "flot32")"), "tensor \"x\""},
      {small_graph(R"("shape": [4], "batch_dim": 0, "no_batch_dim": true)"), "beside batch_dim"},
      {small_graph(R"("shape": [4], "batch_dim": -1)"), "no dimension -1"},
      {small_graph(R"("shape": [4])", R"("kind": "gelu", "outputs": ["x"])"), "\"x\""},
      {graph_with_attributes(R"({"pads": [[1], [2]]})"), "attribute \"pads\""},
      {graph_with_attributes(R"([{"name": "r", "real": "NaN"}])"), "attributes[0].real must be"},
      {graph_with_attributes(R"([{"name": "r"}])"), "attribute \"r\" needs"},
      {R"({"format_version": 1, "operators": [{"name": "y", "kind": "gelu", "inputs": ["z"]}]})",
       "operator \"y\": there is no tensor \"z\""},
      {R"({"format_version": 1, "tensors": [{"name": "w", "kind": "paramter"}]})",
       "did you mean \"parameter\""},
      {R"({"format_version": 1, "tensors": 3, "operators": [3]})", "tensors must be a list"},
      {R"({"format_version": 2, "nodes": []})", "format_version 2 needs a newer shardplan"},
      {R"({"operators": []})", "format_version must be given"},
      {R"({"format_version": 1, "fingerprint": "", "stages": []})", "saved plan"},
  }));
  CAPTURE(content);
  CHECK_THROWS_AS(graph_in(content), BadInput);
  CHECK_THROWS_WITH(graph_in(content), mentions(cause));
}

}  // namespace
}  // namespace shardplan
