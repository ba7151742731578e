#include "planner/search/sizing.h"

#include "base/errors.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

Graph sized_llama() {
  return llama({.hidden = 256, .heads = 8, .kv_heads = 4, .vocabulary = 1024, .sequence = 128});
}

Job job_within(int64_t mebibytes, int64_t global_batch = 24) {
  Job job = job_on("h100:1x2", global_batch);
  job.memory_limit_bytes = mebibytes << 20;
  return job;
}

std::optional<Plan> plan_on_nodes(int64_t nodes, Job job, const Pins& pins) try {
  job.cluster.nodes = nodes;
  return find_plan(sized_llama(), job, pins);
} catch (const NoSolution&) {
  return std::nullopt;
} catch (const BadInput&) {
  return std::nullopt;
}

std::vector<int64_t> nodes_shown(const Sizing& sizing) {
  std::vector<int64_t> nodes(sizing.sizes.size());
  std::ranges::transform(sizing.sizes, nodes.begin(), &ClusterSize::nodes);
  return nodes;
}

TEST_CASE("the fewest nodes are those that planning for 1, 2, 3 and so on comes to first") {
  const auto [mebibytes, pins] =
      GENERATE(table<int64_t, Pins>({{200, {}},
                                     {24, {.recompute = Recompute::kNone}},
                                     {15, {.pp = 1}},
                                     {24, {.pp = 3}},
                                     {20, {.tp = 4, .zero = 1}}}));
  const Job job = job_within(mebibytes);
  int64_t nodes = 1;
  while (nodes < 12 && !plan_on_nodes(nodes, job, pins)) ++nodes;
  CAPTURE(mebibytes, nodes);
  REQUIRE(nodes < 12);

  const Sizing sizing = size_cluster(sized_llama(), job, pins, {.nodes = {1}, .max_nodes = 12});
  CHECK(sizing.fewest_nodes == nodes);
  CHECK(sizing.sizes.back().nodes == nodes);
  CHECK((mebibytes == 200) == (nodes == 1));
  if (nodes > std::max(pins.pp.value_or(1), pins.tp.value_or(2) / 2))
    CHECK_THAT(sizing.shortfall, mentions("over the limit"));
}

TEST_CASE("each size has the figures of its own plan") {
  const Job job = job_within(24);
  const Sizing sizing = size_cluster(sized_llama(), job, {.pp = 1}, {.nodes = {6, 1, 4, 6}});
  REQUIRE(nodes_shown(sizing) == std::vector<int64_t>{1, sizing.fewest_nodes, 4, 6});
  double best = 0;
  for (const ClusterSize& size : sizing.sizes) {
    const std::optional<Plan> plan = plan_on_nodes(size.nodes, job, {.pp = 1});
    CHECK(plan.has_value() != size.refusal.has_value());
    if (!plan) continue;
    CHECK(size.estimate == plan->estimate);
    CHECK(size.degrees == plan->degrees);
    CHECK(size.samples_per_second == 24 / plan->estimate.step_seconds);
    best = std::max(best, size.scaling);
  }
  CHECK(best == 1);
}

TEST_CASE("by default sizes double until more nodes are of little use") {
  const Sizing sizing = size_cluster(sized_llama(), job_within(200, 256), {}, {});
  REQUIRE(sizing.sizes.size() > 2);
  for (int place = 0; place < count(sizing.sizes); ++place) {
    CHECK(sizing.sizes[place].nodes == 1 << place);
    CHECK((sizing.sizes[place].scaling < 0.5) == (place + 1 == count(sizing.sizes)));
  }
}

TEST_CASE("a wide gap is halved, and the answer says that sizes were skipped") {
  // Only more data-parallel ranks make a rank's one micro-batch smaller.
  GraphBuilder builder("coupled");
  const TensorId x = builder.input("x", {4096, 1024}, DType::kFloat32);
  const TensorId y = builder.apply("y", "linear", {x, builder.parameter("w", {16, 1024})});
  const TensorId mean = builder.apply("mean", "mean", {y});
  const TensorId loss = builder.apply("loss", "gelu", {mean});
  const Graph graph = std::move(builder).finish({loss});
  const Pins pins = {.tp = 1, .cp = 1, .pp = 1, .zero = 0};
  Job job = job_on("h100:45x1", 0);
  job.memory_limit_bytes = find_plan(graph, job, pins).estimate.peak_memory_bytes;

  const Sizing sizing = size_cluster(graph, job, pins, {.max_nodes = 100});
  CHECK(sizing.fewest_nodes == 45);
  CHECK_THAT(sizing.warnings.back(), mentions("of 1 to 32 nodes only some sizes were tried"));
}

TEST_CASE("a job that fits on no size says what the largest lacks") {
  const auto size = [] { return size_cluster(sized_llama(), job_within(1), {}, {.max_nodes = 3}); };
  CHECK_THROWS_AS(size(), NoSolution);
  CHECK_THROWS_WITH(size(),
                    mentions("On 3 nodes, nothing fits") && mentions("over the limit of 1"));
}

TEST_CASE("a fault of the request is not taken for a lack of memory") {
  const auto size = [](const Pins& pins, const SizesToTry& asked) {
    return size_cluster(sized_llama(), job_within(24), pins, asked);
  };
  CHECK_THROWS_AS(size({.layouts = {{"nothing", "_"}}}, {}), BadInput);
  CHECK_THROWS_WITH(size({.tp = 0}, {}), mentions("tp"));
  CHECK_THROWS_WITH(size({.tp = 8}, {.max_nodes = 3}), mentions("a multiple of 4 nodes"));
  CHECK_THROWS_WITH(size({}, {.nodes = {0}}), mentions("--nodes"));
  CHECK_THROWS_WITH(size({}, {.nodes = std::vector<int64_t>(33, 1)}), mentions("limit is 32"));
  CHECK_THROWS_WITH(size({}, {.max_nodes = 0}), mentions("--max-nodes"));
}

}  // namespace
}  // namespace shardplan
