// Pipelines, against a schedule that is played out and against every way to cut.
#include <limits>
#include <vector>

#include "base/hash.h"
#include "planner/cost/schedule.h"
#include "planner/search/cuts.h"
#include "planner/search/search.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

struct Played {
  double seconds = 0;
  std::vector<int64_t> most_held;  // by position, in stages' micro-batches
};

// Megatron's order of work on each device, with a third of each stage's time in its forward.
Played play(const Schedule& schedule, const std::vector<double>& seconds) {
  const int64_t pp = schedule.positions;
  const int64_t v = schedule.virtual_stages;
  const int64_t units = v * schedule.micro_batches;
  const int64_t stages = pp * v;
  // A micro-batch passes all stages forward and then all backward. The last entry is its end.
  std::vector<std::vector<double>> ready(schedule.micro_batches, {0});
  std::vector<int64_t> forwards(pp);
  std::vector<int64_t> backwards(pp);
  std::vector<double> free_at(pp);
  Played played = {.most_held = std::vector<int64_t>(pp)};
  for (int64_t turn = 0; backwards[0] < units; ++turn) {
    const int64_t at = turn % pp;
    const int64_t ahead = v == 1 ? pp - at : (2 * (pp - at - 1)) + ((v - 1) * pp) + 1;
    const bool forward = forwards[at] < std::min(units, backwards[at] + ahead);
    int64_t& done = forward ? forwards[at] : backwards[at];
    if (done == units) continue;
    const int64_t round = done / pp % v;
    const int64_t hop = forward ? (round * pp) + at : stages + (round * pp) + (pp - 1 - at);
    std::vector<double>& way = ready[(done / stages * pp) + (done % pp)];
    if (count(way) != hop + 1) continue;
    const double work = forward ? seconds[hop] / 3 : seconds[(2 * stages) - 1 - hop] * 2 / 3;
    way.push_back(free_at[at] = std::max(free_at[at], way.back()) + work);
    ++done;
    played.most_held[at] = std::max(played.most_held[at], forwards[at] - backwards[at]);
  }
  played.seconds = free_at[0];
  return played;
}

TEST_CASE("the bubble and the activations in flight are those of the schedule played out") {
  const int64_t pp = GENERATE(2, 3, 8);
  const Schedule schedule = {pp, GENERATE(1, 2, 3), pp * GENERATE(1, 2, 5)};
  const std::vector<double> seconds(pp * schedule.virtual_stages, 3);
  const Played played = play(schedule, seconds);
  CHECK(played.seconds == Approx(schedule_seconds(schedule, seconds)));
  const auto work = static_cast<double>(3 * schedule.virtual_stages * schedule.micro_batches);
  CHECK(played.seconds == Approx(work * bubble_stretch(schedule)));
  for (int64_t position = 0; position < pp; ++position) {
    int64_t held = 0;
    for (int64_t round = 0; round < schedule.virtual_stages; ++round) {
      held += in_flight(schedule, (round * pp) + position);
    }
    CHECK(held == played.most_held[position]);
  }
}

TEST_CASE("uneven stages are predicted close to the schedule played out, and hardly ever under") {
  const uint64_t seed = GENERATE(range(0, 60));
  const int64_t pp = int64_t{2} << (seed % 4);
  const Schedule schedule = {pp, 1 + static_cast<int64_t>(seed % 5),
                             pp * 2 * (1 + static_cast<int64_t>(seed % 3))};
  std::vector<double> seconds(pp * schedule.virtual_stages);
  for (int stage = 0; stage < count(seconds); ++stage) {
    seconds[stage] = mix(mix(1, seed), stage) % 2 == 0 ? 3 : 4;
  }
  const double ratio = schedule_seconds(schedule, seconds) / play(schedule, seconds).seconds;
  CHECK(ratio > 0.98);
  CHECK(ratio < 1.15);
}

TEST_CASE("a device's fullest moment is the fullest of all its turns") {
  const uint64_t seed = GENERATE(range(0, 120));
  auto below = [next = mix(1, seed)](uint64_t bound) mutable {
    next = mix(next, bound);
    return static_cast<int64_t>(next % bound);
  };
  const int64_t pp = 2 + below(4);
  const Schedule schedule = {pp, 1 + below(4), pp * (1 + below(4))};
  const int64_t position = below(pp);
  std::vector<StageBytes> stages(schedule.virtual_stages);
  for (StageBytes& stage : stages) {
    stage.kept = below(100);
    stage.peak = stage.kept + below(100);
  }

  int64_t held = 0;
  int64_t most = 0;
  for (int64_t index = 0; index < turn_count(schedule); ++index) {
    const Turn turn = turn_at(schedule, position, index);
    const StageBytes& stage = stages[turn.stage / pp];
    held += turn.is_forward ? stage.kept : -stage.kept;
    if (!turn.is_forward) most = std::max(most, held + stage.peak);
  }

  const Moment fullest = fullest_moment(schedule, position, stages);
  int64_t bytes = stages[fullest.running].peak;
  for (int own = 0; own < count(stages); ++own) bytes += stages[own].kept * fullest.waiting[own];
  CHECK(bytes == most);
}

std::vector<int> blocks_by_stage(const Plan& plan) {
  std::vector<int> blocks(plan.stages.size());
  std::ranges::transform(plan.stages, blocks.begin(),
                         [](const Stage& one) { return count(one.blocks); });
  return blocks;
}

TEST_CASE("classic stages have equal layers, and searched ones weigh the head") {
  const Graph graph = llama({.layers = 14, .vocabulary = 128'000});
  const Job job = job_on("h100:1x4", 64);
  const Pins pins = {.pp = 4, .virtual_stages = 1, .micro_batch = 1};
  const Plan classic = classic_plan(graph, job, pins);
  CHECK(blocks_by_stage(classic) == std::vector{1 + 3, 4, 4, 3 + 1});
  const Plan searched = find_plan(graph, job, pins);
  CHECK(blocks_by_stage(searched).back() <= 2);
  CHECK(searched.estimate.step_seconds < 0.8 * classic.estimate.step_seconds);
}

TEST_CASE("balanced cuts have the fastest slowest stage of all that fit") {
  constexpr int kLayers = 9;
  Setting setting = {.job = job_on("h100:1x3", 12),
                     .mesh = {.pp = 3},
                     .micro_batches = 12,
                     .model = model_of(fold(llama({.layers = kLayers})).folded)};
  setting.job.memory_limit_bytes = GENERATE(range(14, 60, 3));
  const auto block = [](double seconds, int64_t kept) {
    const Footprint plain = {{.activations = kept}, {.activations = kept + 1}};
    const Footprint recomputed = {{.activations = 1}, plain.peak};
    const BlockCost cost = {.kernels = {seconds, 2 * seconds},
                            .again = {0, 0, seconds},
                            .memory = {{plain, plain, recomputed}}};
    return SegmentCost{cost, cost, {{.weights = 1}}};
  };
  const Ledger ledger = {.segments = {block(0.1, 1), block(1, 5), block(GENERATE(0.5, 2.5), 6)}};
  const auto slowest = [&](const Staging& staging) {
    double seconds = 0;
    for (const auto& stage : staging) seconds = std::max(seconds, stage_seconds(ledger, stage));
    return estimate_of(setting, ledger, staging).fits() ? seconds
                                                        : std::numeric_limits<double>::max();
  };
  Effort effort;
  double best = std::numeric_limits<double>::max();
  for (int first = 1; first <= kLayers; ++first) {
    for (int second = first + 1; second <= kLayers + 1; ++second) {
      const Staging cut = staging_with_ends(setting.model, std::vector{first, second, kLayers + 2});
      best = std::min(best, slowest(fitted_staging(setting, ledger, cut, std::nullopt, effort)));
    }
  }
  const std::optional<Staging> found = balanced_staging(setting, ledger, 3, std::nullopt, effort);
  CHECK((found ? slowest(*found) : std::numeric_limits<double>::max()) == best);
}

TEST_CASE("early stages, which hold more micro-batches, recompute more") {
  const Graph graph = llama({.layers = 16, .vocabulary = 1000, .sequence = 8192});
  Job job = job_on("h100:1x4", 32);
  const Pins pins = {.pp = 4, .virtual_stages = 1, .micro_batch = 1};
  const Estimate roomy = classic_plan(graph, job, pins).estimate;
  job.memory_limit_bytes = roomy.peak_memory_bytes - (roomy.memory.activations * 2 / 5);
  const Plan plan = find_plan(graph, job, pins);
  const auto recomputing = [](const Stage& stage) {
    return std::ranges::count(stage.blocks, Recompute::kFull, &Block::recompute);
  };
  CHECK(plan.estimate.fits());
  CHECK(recomputing(plan.stages.front()) > 0);
  CHECK(recomputing(plan.stages.back()) == 0);
}

TEST_CASE("both ends of a pipeline store a tied embedding, and count it once") {
  const Graph graph = example_model("gpt2.json", 64);
  const Plan plan = classic_plan(graph, job_on("h100:1x6", 12), {.pp = 3, .zero = 1});
  const StoredParameter& table = parameter_named(plan, "transformer.wte.weight");
  CHECK(std::ranges::count(plan.stages[1].parameters, table) == 0);
  CHECK(std::ranges::count(plan.stages[2].parameters, table) == 1);
  CHECK(parameter_count(plan.graph) == parameter_count(graph));
  CHECK(plan.stages[0].sends.size() == 1);
}

// So many meshes are shortlisted rather than searched in full.
TEST_CASE("on a large cluster no classic pipeline beats the baseline") {
  const Graph graph = llama({.layers = 16, .hidden = 4096, .sequence = 4096});
  Job job = job_on("a100-40gb:8x8", 128);
  job.cluster.between_nodes.bandwidth /= GENERATE(1, 20);
  job.memory_limit_bytes = int64_t{20} << 30;
  const Plan plan = find_plan(graph, job, {});
  const double baseline = plan.baseline.value_or(Baseline()).step_seconds;
  REQUIRE(baseline >= plan.estimate.step_seconds);
  for (const int64_t pp : {1, 2, 4, 8}) {
    for (int variant = 0; variant < 3 * 2 * 2 * 2 * 2; ++variant) {
      const Pins pins = {.tp = 1 << (variant % 3),
                         .cp = 1 + (variant / 3 % 2),
                         .pp = pp,
                         .virtual_stages = pp > 1 ? 1 + (variant / 6 % 2) : 1,
                         .micro_batch = 1,
                         .zero = 1 + (2 * (variant / 12 % 2)),
                         .sequence_parallel = true,
                         .recompute = variant < 24 ? Recompute::kNone : Recompute::kFull};
      const Estimate estimate = classic_plan(graph, job, pins).estimate;
      if (estimate.fits()) CHECK(baseline <= estimate.step_seconds);
    }
  }
}

TEST_CASE("meshes and micro-batches that are not usually tried serve where pins need them") {
  const Graph graph = example_model("gpt2.json", 1024);
  CHECK(find_plan(graph, job_on("h100:2x8", 2), {.tp = 2, .pp = 1}).degrees.cp >= 4);
  CHECK(find_plan(graph, job_on("h100:1x3", 8), {.virtual_stages = 2}).micro_batches == 3);
  Job job = job_on("h100:8x8", 1);
  job.runtime = Runtime::kMegatron;
  CHECK(find_plan(graph, job, {}).degrees.cp > 1);
}

TEST_CASE("pipelines that cannot be are refused with the numbers") {
  const Graph graph = llama();
  const Job job = job_on("h100:1x8", 12);
  CHECK_THROWS_WITH(find_plan(graph, job, {.pp = 8}), mentions("the graph has 6"));
  CHECK_THROWS_WITH(find_plan(graph, job, {.pp = 3}), mentions("3 does not divide"));
  CHECK_THROWS_WITH(classic_plan(graph, job, {.virtual_stages = 2}), mentions("needs a pipeline"));
  CHECK_THROWS_WITH(classic_plan(graph, job, {.pp = 2, .virtual_stages = 2, .micro_batch = 1}),
                    mentions("a rank has 3 samples"));
  CHECK_THROWS_WITH(find_plan(graph, job, {.layouts = {{"lm_head.weight", "pp,_"}}}),
                    mentions("cannot split a tensor"));
}

}  // namespace
}  // namespace shardplan
