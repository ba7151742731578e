// Programs written against the C++ library of release 0.1. They must compile and pass as they are:
// a later release adds cases, and changes none.
#include "device_matrix/groups.h"
#include "device_matrix/reshard.h"
#include "planner/cost/cluster.h"
#include "planner/export/export.h"
#include "planner/import/hugging_face.h"
#include "planner/placement/buffers/allocate.h"
#include "planner/placement/buffers/buffer_file.h"
#include "planner/placement/graphs/graph_file.h"
#include "planner/placement/graphs/partition.h"
#include "planner/placement/tables/search.h"
#include "planner/placement/tables/table_file.h"
#include "planner/search/search.h"
#include "planner/solver/contest_file.h"
#include "planner/solver/solve.h"
#include "planner/verify/validate.h"
#include "planner/verify/verify.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

TEST_CASE("0.1: a config is planned, priced, verified and exported") {
  const ImportedModel model = import_hugging_face(
      R"({"model_type": "gpt2", "n_layer": 2, "n_embd": 16, "n_head": 2, "vocab_size": 32})", 8);
  const Job job{.cluster = parse_cluster_preset("h100:1x4"), .global_batch = 8};
  const Pins pins{.dp = 2, .tp = 2, .zero = 3};
  const Plan found = find_plan(model.graph, job, pins, {.threads = 1});
  CHECK(found.degrees.tp == 2);
  CHECK(found.estimate.peak_memory_bytes <= found.estimate.memory_limit_bytes);
  CHECK(plan_faults(sample_plan(model.graph, job, pins, 1)).empty());

  const Plan classic = classic_plan(model.graph, job, pins);
  CHECK(classic.estimate.step_seconds > 0);
  CHECK(verify(classic, 0).faults.empty());
  CHECK_THAT(export_plan(classic, Target::kTorch).content, mentions("mesh"));
  CHECK_THROWS_AS(find_plan(model.graph, job, {.tp = 3}), BadInput);
}

TEST_CASE("0.1: a mesh gives groups and the steps between layouts") {
  const DeviceMatrix matrix = parse_device_matrix("dp=2,tp=4");
  const Layout split = parse_layout("_,tp", matrix);
  CHECK(to_text(split, matrix) == "_,tp");
  CHECK(group_along(matrix, 5, {0}) == Ranks{1, 5});
  CHECK(replica_group(matrix, 5, split) == Ranks{1, 5});
  const Route route =
      plan_reshard({8, 8}, 4, split, parse_layout("_,_", matrix), price_by_volume(matrix));
  REQUIRE(route.steps.size() == 1);
  CHECK(route.steps[0].kind == StepKind::kAllGather);
}

TEST_CASE("0.1: a problem is solved") {
  const solver::Problem problem{.nodes = {{.costs = {5, 1}, .usages = {1, 9}, .live = {0, 1}},
                                          {.costs = {1, 2}, .usages = {1, 1}, .live = {0, 1}}},
                                .edges = {{.from = 0, .to = 1, .table = 0}},
                                .tables = {{7, 0, 0, 0}},
                                .usage_limit = 5};
  const solver::Solution solution = solver::solve(solver::read_problem(write_problem(problem)));
  CHECK(solution.outcome == solver::Outcome::kOptimal);
  CHECK(solution.choices == std::vector{0, 1});
}

TEST_CASE("0.1: buffers, tables and vertices are placed") {
  std::vector<std::string> warnings;
  const BufferProblem buffers = read_buffers("id,lower,upper,size\na,0,1,4\nb,1,2,4\n", warnings);
  CHECK(allocate(buffers, {.capacity = 4}).offsets == std::vector<int64_t>{0, 0});

  const tables::Problem problem{
      .tables = tables::read_table_file("name,rows,dim,pooling_factor\nuser,1000,16,1\n").tables,
      .cluster = parse_cluster_file(R"({"device": "h100", "nodes": 1, "devices_per_node": 2})"),
      .global_batch = 64,
      .memory_limit = 1 << 30};
  CHECK(tables::price_of(problem, tables::place_tables(problem)).fits());

  const graphs::Digraph pairs =
      graphs::make_digraph(graphs::read_graph_file("pairs.txt", "1 2\n2 1\n3 4\n4 3\n").edges);
  CHECK(graphs::partition(pairs, {.parts = 2}).volume == 0);
}

}  // namespace
}  // namespace shardplan
