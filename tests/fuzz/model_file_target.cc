// A config.json, or a graph file as JSON or in binary.
#include "planner/canonical/canonical.h"
#include "planner/import/hugging_face.h"
#include "server/graph_messages.h"
#include "server/model_file.h"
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
  return seeds;
}

void check_model_file(const std::string& input) {
  const std::optional<v1::Graph> message = parse_graph_file(input);
  const Graph graph =
      message ? canonical(from_message(*message)) : import_hugging_face(input, 0).graph;
  must_accept(
      [&] { expect(from_message(to_message(graph)) == graph, "the graph reads back as it was"); });
}

}  // namespace

Target model_file_target() {
  return {"model_file", model_seeds, check_model_file, &v1::Graph::default_instance()};
}

}  // namespace shardplan::fuzz
