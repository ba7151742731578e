// Requests of the kinds that the fuzz targets have found faults with.
#include "base/errors.h"
#include "server/planning.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

// On two devices, for a graph with these tensors and operators.
v1::PlanRequest request_with_graph(const std::string& graph) {
  return message_from<v1::PlanRequest>(
      "cluster { preset: 'cpu:1x2' } model { graph { format_version: 1 " + graph + " } }");
}

TEST_CASE("a graph's own batch is held to the limit on the global batch") {
  const v1::PlanRequest request = request_with_graph(R"(
      tensors { name: 'x' kind: 'input' shape: [16777218, 4] }
      operators { name: 'y' kind: 'relu' inputs: 'x' })");
  CHECK_THROWS_AS(answer_plan(request), BadInput);
  CHECK_THROWS_WITH(answer_estimate(request),
                    "the graph's batch: global_batch: 16777218 is outside 1 to 16777216");
}

}  // namespace
}  // namespace shardplan
