// An edge list or a METIS file, which is then partitioned. The product checks each partition.
#include "planner/placement/graphs/graph_file.h"
#include "planner/placement/graphs/partition.h"
#include "tests/fuzz/target.h"
#include "tests/support/examples.h"

namespace shardplan::fuzz {
namespace {

std::vector<std::string> edge_file_seeds() {
  return {example_text("roads.txt"), "Title\r\nweight;target;source\r\n1,5;7;30\r\n2;\"30\";7\r\n",
          "% a path\n5 2\n3\n\n1 4\n3\n\n", "3 2 111 2\n1 1 1 2 9\n1 1 1 1 9 3 2\n1 1 1 2 2\n"};
}

void check_edge_file(const std::string& input) {
  constexpr size_t kMostPartsTried = 17;
  const graphs::Digraph graph = graphs::make_digraph(
      graphs::read_graph_file("-", input).edges, static_cast<graphs::Direction>(input.size() % 3));
  briefly([&](const std::stop_token& stop) {
    graphs::PartitionOptions options{
        .parts = static_cast<int>(1 + (input.size() % kMostPartsTried)),
        .search = {.effort = 0.2, .threads = 1, .stop = stop}};
    if (input.size() % 2 == 0) options.cluster = parse_cluster_preset("h100:5x4");
    for (const bool is_contiguous : {true, false}) {
      options.is_contiguous = is_contiguous;
      const graphs::Partition result = graphs::partition(graph, options);
      expect(result.imbalance <= graphs::kUsualImbalance + 1e-6 || !result.is_balanced,
             "the parts are balanced, or said not to be");
    }
  });
}

}  // namespace

Target edge_file_target() { return {"edge_file", edge_file_seeds, check_edge_file}; }

}  // namespace shardplan::fuzz
