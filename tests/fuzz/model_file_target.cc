// A config.json, an ONNX model, or a graph file as JSON or in binary.
#include "planner/canonical/canonical.h"
#include "planner/import/hugging_face.h"
#include "server/graph_messages.h"
#include "server/model_file.h"
#include "server/onnx_file.h"
#include "server/onnx_weights.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"
#include "tests/support/examples.h"

namespace shardplan::fuzz {
namespace {

std::vector<std::string> model_seeds() {
  std::vector<std::string> seeds = small_configs();
  for (const char* const name : {"gpt2.json", "mlp.graph.json", "convnet.graph.json"}) {
    seeds.push_back(example_text(name));
  }
  for (const v1::Graph& graph : small_graphs()) {
    seeds.push_back(seeds.size() % 2 == 0 ? graph.SerializeAsString() : json_of(graph));
  }
  for (const std::string& model : small_onnx_models()) seeds.push_back(model);
  return seeds;
}

Graph graph_in_file(const std::string& input) {
  if (is_onnx(input)) {
    return canonical_of_export(import_model(parse_onnx(input), {.global_batch = 6}).graph);
  }
  const std::optional<v1::Graph> message = parse_graph_file(input);
  return message ? canonical(from_message(*message)) : import_hugging_face(input, 0).graph;
}

void check_model_file(const std::string& input) {
  const Graph graph = graph_in_file(input);
  must_accept(
      [&] { expect(from_message(to_message(graph)) == graph, "the graph reads back as it was"); });
}

}  // namespace

Target model_file_target() {
  return {"model_file", model_seeds, check_model_file, &v1::Graph::default_instance()};
}

}  // namespace shardplan::fuzz
