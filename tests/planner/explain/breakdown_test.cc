#include "planner/explain/breakdown.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "planner/plan/estimating.h"
#include "tests/planner/explain/explained_plans.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

std::vector<CountedCollective> all_collectives(const Breakdown& breakdown) {
  std::vector<CountedCollective> all;
  for (const ExplainedBlock& block : breakdown.blocks) {
    all.insert(all.end(), block.collectives.begin(), block.collectives.end());
  }
  return all;
}

// How often a step runs a collective of each kind, axes and size, read from the programs alone.
class ProgramCensus {
 public:
  using Counts = std::map<std::tuple<StepKind, AxisSet, int64_t>, int64_t>;

  explicit ProgramCensus(const Plan& plan) : plan_(plan) {
    for (const Stage& stage : plan.stages) {
      for (const Block& block : stage.blocks) add_block(block);
    }
    for (const Result& result : plan.stages.back().results) {
      add_steps(result.steps, result.layout.dims.empty() ? 1 : plan.micro_batches);
    }
  }

  const Counts& counts() const { return counts_; }

 private:
  void add_steps(const std::vector<Step>& steps, int64_t times) {
    for (const Step& step : steps) {
      if (is_collective(step.kind)) counts_[{step.kind, step.axes, step.bytes}] += times;
    }
  }

  void add_block(const Block& block) {
    const int64_t backwards = plan_.micro_batches;
    const int64_t forwards = block.recompute == Recompute::kFull ? 2 * backwards : backwards;
    for (const Use& use : block.uses) {
      if (plan_.graph.tensors[use.tensor].kind == TensorKind::kParameter) continue;
      add_steps(use.forward, use.regather ? forwards + backwards : forwards);
      add_steps(use.backward, backwards);
    }
    for (const Bucket& bucket : block.buckets) {
      counts_[{bucket.kind, bucket.axes, bucket.bytes}] +=
          bucket.phase >= BucketPhase::kSync ? 1 : backwards;
    }
    const std::map<Pass, int64_t> runs = {
        {Pass::kForward, forwards}, {Pass::kBackward, backwards}, {Pass::kStep, 1}};
    for (const Instruction& instruction : block.instructions) {
      for (const Exchange& exchange : instruction.exchanges) {
        counts_[{StepKind::kAllReduce, exchange.axes, exchange.bytes}] += runs.at(exchange.pass);
      }
      if (const auto& sent = instruction.dispatch) {
        counts_[{StepKind::kAllToAll, sent->axes, sent->bytes}] += 2 * (forwards + backwards);
      }
      for (const HaloExchange& halo : instruction.halos) {
        const bool returns = block.uses[instruction.inputs[0].use].gradient.has_value();
        add_steps({{.kind = halo.bytes > 0 ? StepKind::kPermute : StepKind::kSlice,
                    .axes = split_axes(halo.split.cuts),
                    .bytes = halo.bytes}},
                  returns ? forwards + backwards : forwards);
      }
    }
  }

  const Plan& plan_;
  Counts counts_;
};

bool stages_share_a_parameter(const Plan& plan) {
  std::set<TensorId> seen;
  for (const Stage& stage : plan.stages) {
    for (const StoredParameter& parameter : stage.parameters) {
      if (!seen.insert(parameter.tensor).second) return true;
    }
  }
  return false;
}

std::string causes_of(const Graph& graph, const Pins& pins) {
  std::string causes;
  const Explained explained(classic_plan(graph, job_on("h100:1x8", 16), pins));
  for (const CountedCollective& counted : all_collectives(explained.breakdown)) {
    causes += counted.collective.cause + "\n";
  }
  return causes;
}

void check_traffic_sums(const Explained& explained) {
  const TimeBreakdown& time = explained.plan.estimate.time;
  TimeBreakdown sums;
  for (const AxisTraffic& traffic : explained.breakdown.traffic) {
    sums.activation_traffic += traffic.activation_seconds;
    sums.parameter_traffic += traffic.parameter_seconds;
    sums.hidden_traffic += traffic.hidden_seconds;
  }
  CHECK(sums.activation_traffic == Approx(time.activation_traffic).epsilon(1e-9));
  CHECK(sums.parameter_traffic == Approx(time.parameter_traffic).epsilon(1e-9).margin(1e-12));
  CHECK(sums.hidden_traffic == Approx(time.hidden_traffic).epsilon(1e-9).margin(1e-12));
}

void check_positions(const Explained& explained) {
  const Estimate& estimate = explained.plan.estimate;
  const std::vector<PositionCost>& positions = explained.breakdown.positions;
  REQUIRE(count(positions) == explained.plan.degrees.pp);
  CHECK(std::ranges::count(positions, estimate.time, &PositionCost::time) > 0);
  CHECK(std::ranges::count(positions, estimate.memory, &PositionCost::memory) > 0);
  for (const PositionCost& position : positions) {
    CHECK(seconds_of(position.time) == Approx(estimate.step_seconds).epsilon(1e-9));
    CHECK(total(position.memory) <= estimate.peak_memory_bytes);
    int64_t recomputed = 0;
    for (const int stage : position.stages) {
      recomputed += std::ranges::count_if(
          explained.plan.stages[stage].blocks,
          [](const Block& block) { return block.recompute != Recompute::kNone; });
    }
    CHECK(position.recomputed_blocks == recomputed);
  }
}

TEST_CASE("traffic by axes and costs by position add up to the estimate") {
  int index = 0;
  for (const Plan& plan : varied_plans()) {
    CAPTURE(index++);
    const Explained explained(plan);
    check_traffic_sums(explained);
    check_positions(explained);
  }
}

TEST_CASE("the collectives listed are those of the plan's programs, as often") {
  int compared = 0;
  for (const Plan& plan : varied_plans()) {
    // The ledger prices a shared parameter's buckets in the first stage that has it, and no other.
    if (stages_share_a_parameter(plan)) continue;
    CAPTURE(compared++);
    ProgramCensus::Counts listed;
    int64_t crossings = 0;
    for (const CountedCollective& counted : all_collectives(Explained(plan).breakdown)) {
      const Step& step = counted.collective.step;
      const bool crosses = plan.degrees.pp > 1 && step.axes == AxisSet{0};
      (crosses ? crossings : listed[{step.kind, step.axes, step.bytes}]) += counted.count;
      CHECK(counted.collective.cause.ends_with('.'));
    }
    CHECK(listed == ProgramCensus(plan).counts());
    CHECK(crossings == 2 * plan.micro_batches * (count(plan.stages) - 1));
  }
  CHECK(compared > 20);
}

TEST_CASE("a cause names both ends of a reshard, and their layouts") {
  const Graph graph = llama();
  const std::string causes = causes_of(graph, {.tp = 4, .sequence_parallel = true});
  CHECK_THAT(
      causes,
      mentions("model.layers.0.mlp.down_proj writes its output as a sum pending over tp "
               "(dp,_,_/sum=tp), and model.layers.0.mlp.residual needs the total (dp,tp,_)."));
  CHECK_THAT(
      causes,
      mentions("model.layers.0.input_layernorm writes its output with the sequence split over tp "
               "(dp,tp,_), and model.layers.0.self_attn.q_proj needs it gathered (dp,_,_)."));
  CHECK_THAT(
      causes,
      mentions("model.layers.0.mlp.gate_proj gives its input's gradient as a sum pending over tp"));
  CHECK_THAT(causes, mentions("Each device along dp has the gradients of its own samples") &&
                         !mentions("ZeRO"));
}

TEST_CASE("a cause names the choice that brought the collective") {
  const Graph graph = llama();
  CHECK_THAT(causes_of(graph, {.zero = 1}),
             mentions("Under ZeRO 1") && !mentions("every backward"));
  CHECK_THAT(causes_of(graph, {.zero = 2}), mentions("ZeRO 2 keeps only a shard"));
  CHECK_THAT(causes_of(graph, {.zero = 3}), mentions("ZeRO 3 stores the weights split over dp") &&
                                                mentions("dropped after forward"));
  CHECK_THAT(causes_of(graph, {.tp = 2, .recompute = Recompute::kFull}),
             mentions("forward runs again"));
  CHECK_THAT(causes_of(graph, {.tp = 2, .recompute = Recompute::kSelective}),
             !mentions("forward runs again"));
  CHECK_THAT(causes_of(graph, {.pp = 2}),
             mentions("A pipeline stage ends here") && !mentions("Several pipeline stages"));
  CHECK_THAT(causes_of(example_model("gpt2.json", 64), {.pp = 2}),
             mentions("Several pipeline stages read this parameter"));
  CHECK_THAT(causes_of(example_model("mixtral-8x7b.json", 64), {.ep = 8}),
             mentions("experts split over ep"));
}

TEST_CASE("only the axes that leave a node are said to") {
  const Explained explained(
      classic_plan(llama({.kv_heads = 8}), job_on("h100:2x8", 16), {.tp = 8}));
  std::map<std::string, bool> leaves;
  for (const AxisTraffic& traffic : explained.breakdown.traffic) {
    leaves[to_text(explained.plan.device_matrix, traffic.axes)] = traffic.between_nodes;
  }
  CHECK(leaves.at("dp"));
  CHECK_FALSE(leaves.at("tp"));
}

}  // namespace
}  // namespace shardplan
