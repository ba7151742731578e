#include "planner/verify/validate.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/planner/verify/validate_subjects.h"
#include "tests/support/catch.h"

namespace shardplan::validation {
namespace {

std::string faults_of(const Plan& plan) {
  return fmt::to_string(fmt::join(plan_faults(plan), "\n"));
}

auto no_fault() { return Catch::Matchers::Equals(""); }

// For damage to start from.
Plan valid(Plan plan) {
  REQUIRE_THAT(faults_of(plan), no_fault());
  return plan;
}

Plan megatron_gpt2() {
  return valid(classic_plan(narrow_gpt2(), job_on("h100:1x4", 8), {.tp = 2}));
}

Plan spatial_convnet() {
  return valid(find_plan(convnet(), job_on("h100:1x4", 4),
                         {.dp = 2, .layouts = {{"conv", "dp,_,tp,_"}, {"norm", "dp,_,tp,_"}}}));
}

// An operator's instruction, and the uses that it reads.
struct Located {
  Block& block;
  Instruction& instruction;

  Use& use(int input) const { return block.uses[instruction.inputs[input].use]; }
};

Located locate(Plan& plan, const std::string& name) {
  for (Block& block : plan.stages[0].blocks) {
    for (Instruction& instruction : block.instructions) {
      if (plan.graph.operators[instruction.op].name == name) return {block, instruction};
    }
  }
  throw std::out_of_range(name);
}

Located locate_kind(Plan& plan, const std::string& kind) {
  const auto found = std::ranges::find(plan.graph.operators, kind, &Operator::kind);
  REQUIRE(found != plan.graph.operators.end());
  return locate(plan, found->name);
}

// The first use whose forward steps begin with a step of this kind.
Use& use_reached_by(Plan& plan, StepKind kind) {
  for (Block& block : plan.stages[0].blocks) {
    for (Use& use : block.uses) {
      if (!use.forward.empty() && use.forward.front().kind == kind) return use;
    }
  }
  throw std::out_of_range("no such use");
}

Layout layout_in(const Plan& plan, std::string_view text) {
  return parse_layout(text, plan.device_matrix);
}

AxisSet axes_in(const Plan& plan, std::string_view text) {
  return split_axes(layout_in(plan, text));
}

TEST_CASE("the validator accepts searched plans") {
  for (const Graph& graph : small_models()) {
    CAPTURE(graph.name);
    CHECK_THAT(faults_of(find_plan(graph, job_on("h100:2x3", 5), {})), no_fault());
  }
}

TEST_CASE("the validator accepts sampled plans") {
  uint64_t seed = 0;
  for (const Graph& graph : small_models()) {
    for (const Job& job : small_jobs()) {
      CAPTURE(graph.name, device_count(job.cluster), job.global_batch);
      for (int sample = 0; sample < 3; ++sample, ++seed) {
        CAPTURE(seed);
        REQUIRE_THAT(faults_of(sample_plan(graph, job, {}, seed)), no_fault());
      }
    }
  }
}

TEST_CASE("the validator accepts classic plans, hybrid sharding included") {
  const int zero = GENERATE(0, 1, 2, 3);
  const bool sequence_parallel = GENERATE(false, true);
  const int64_t shard_degree = GENERATE(2, 4);
  for (const auto& [graph, tp] : {std::pair(narrow_llama(), 6), std::pair(narrow_gpt2(), 3)}) {
    const Pins pins = {.tp = tp,
                       .micro_batch = 2,
                       .shard_degree = shard_degree,
                       .zero = zero,
                       .sequence_parallel = sequence_parallel};
    const Plan plan = classic_plan(graph, job_on(fmt::format("h100:4x{}", tp), 21), pins);
    CHECK_THAT(faults_of(plan), no_fault());
  }
}

TEST_CASE("the validator accepts plans under layout pins") {
  const std::string flat = GENERATE("dp,tp", "dp.2.tp,_");
  const std::string weight = GENERATE("3.tp,_", "_,tp.dp", "dp,tp");
  const Pins pins = {.dp = 2, .micro_batch = 2, .layouts = {{"drop", flat}, {"shared", weight}}};
  for (uint64_t seed = 0; seed < 4; ++seed) {
    CAPTURE(flat, weight, seed);
    CHECK_THAT(faults_of(sample_plan(flattening(), job_on("h100:1x4", 8), pins, seed)), no_fault());
  }
}

TEST_CASE("the validator accepts one device, and Llama 3 on 16,384") {
  CHECK(faults_of(find_plan(narrow_gpt2(), job_on("h100:1x1", 3), {})).empty());
  const Plan plan = classic_plan(example_model("llama-3-8b.json", 4096),
                                 job_on("h100:2048x8", 4096), {.tp = 16, .zero = 3});
  CHECK(faults_of(plan).empty());
}

TEST_CASE("the validator rejects a collective that is removed, or of the wrong kind") {
  Plan plan = megatron_gpt2();
  Use& use = use_reached_by(plan, StepKind::kAllReduce);
  SECTION("removed") {
    use.forward.clear();
    CHECK_THAT(faults_of(plan), mentions(R"(forward steps: they leave it in "dp,_,_/sum=tp", but )"
                                         R"(must bring it to "dp,_,_")"));
  }
  SECTION("made local") {
    use.forward[0].kind = StepKind::kSlice;
    CHECK_THAT(faults_of(plan), mentions("is impossible; it can only add minor cuts"));
  }
  SECTION("along another axis") {
    use.forward[0].axes = axes_in(plan, "dp");
    CHECK_THAT(faults_of(plan), mentions("runs along dp; it must run along tp"));
  }
  SECTION("with other bytes") {
    use.forward[0].bytes /= 2;
    CHECK_THAT(faults_of(plan), mentions("but its largest shard has"));
  }
}

TEST_CASE("the validator rejects wrong groups") {
  Plan plan = megatron_gpt2();
  const auto group = std::ranges::find(plan.groups, Ranks{0, 1}, &Group::ranks);
  REQUIRE(group != plan.groups.end());
  SECTION("another member") {
    group->ranks = {0, 2};
    CHECK_THAT(faults_of(plan),
               mentions("member 1 is rank 2, but along tp from rank 0 it must be rank 1"));
  }
  SECTION("a lost rank") {
    group->ranks.pop_back();
    CHECK_THAT(faults_of(plan), mentions("it has 1 members, but a group along tp has 2"));
  }
  SECTION("members out of order") {
    group->ranks = {1, 0};
    CHECK_THAT(faults_of(plan), mentions("does not begin as a group along tp does"));
  }
  SECTION("none along an axis that is used") {
    std::erase_if(plan.groups, [&](const Group& one) { return one.axes == axes_in(plan, "dp"); });
    CHECK_THAT(faults_of(plan), mentions("rank 0 has none along dp; there must be 2 of 2"));
  }
  SECTION("devices in another order") {
    plan.device_matrix.devices = {0, 2, 1, 3};
    CHECK_THAT(faults_of(plan), mentions("it must be rank"));
    for (Group& one : plan.groups) one.axes = axes_in(plan, "dp.tp") - one.axes;
    CHECK(faults_of(plan).empty());
  }
}

TEST_CASE("the validator rejects swapped axis order") {
  Plan plan = valid(classic_plan(narrow_llama(), job_on("h100:1x4", 2), {.tp = 4}));
  SECTION("in one operand") {
    locate_kind(plan, "silu").instruction.outputs[0] = layout_in(plan, "_,_,group.kv");
    CHECK_THAT(faults_of(plan), mentions(R"(as "group.kv", but input 0 in "_,_,kv.group" has it)"));
  }
  SECTION("across the factors of a compound dimension") {
    const Located attention = locate_kind(plan, "attention");
    attention.use(0).layout = attention.instruction.outputs[0] = layout_in(plan, "_,_,group.kv,_");
    CHECK_THAT(faults_of(plan), mentions(R"(input 0: dimension 2 of "_,_,group.kv,_" cuts)"));
  }
}

// The steps that bring a weight of `length` rows from where it is stored to a reader of all of it.
std::string faults_in_gathering(int64_t length, const std::vector<std::string>& stops,
                                const std::vector<std::pair<StepKind, std::string>>& steps) {
  Plan plan = valid(find_plan(mlp({2, 1}, length), job_on("h100:1x6", 2),
                              {.dp = 2, .layouts = {{"w1", stops[0]}, {"up", "dp,_"}}}));
  Use& use = locate(plan, "up").use(1);
  use.forward.clear();
  for (int index = 0; index < count(steps); ++index) {
    Step step = {steps[index].first, axes_in(plan, steps[index].second),
                 layout_in(plan, stops[index]), layout_in(plan, stops[index + 1])};
    step.bytes = 4 * std::max(largest_shard_elements({length, 1}, step.from),
                              largest_shard_elements({length, 1}, step.to));
    use.forward.push_back(step);
  }
  return faults_of(plan);
}

TEST_CASE("the validator knows that the order of cuts decides who holds what") {
  CHECK_THAT(faults_in_gathering(12, {"dp.tp,_", "tp,_", "_,_"},
                                 {{StepKind::kAllGather, "dp"}, {StepKind::kAllGather, "tp"}}),
             mentions(R"(the all-gather of [12, 1] from "dp.tp,_" to "tp,_" is impossible)"));
  const auto swapping = [](int64_t length) {
    return faults_in_gathering(length, {"dp.tp,_", "tp.dp,_", "_,_"},
                               {{StepKind::kPermute, "dp.tp"}, {StepKind::kAllGather, "dp.tp"}});
  };
  CHECK_THAT(swapping(12), !mentions("forward steps"));
  CHECK_THAT(swapping(8), mentions(R"(the permute of [8, 1] from "dp.tp,_" to "tp.dp,_" is imp)"));
}

TEST_CASE("the validator rejects a wrong backward pass") {
  Plan plan = megatron_gpt2();
  Use& use = locate(plan, "transformer.h.0.mlp.c_fc").use(0);
  SECTION("a copy's gradient is not summed") {
    use.backward.clear();
    CHECK_THAT(faults_of(plan), mentions(R"(backward steps: they leave it in "dp,_,_/sum=tp")"));
  }
  SECTION("nor said to need it, as if backward were forward reversed") {
    use.backward.clear();
    use.gradient = use.layout;
    CHECK_THAT(faults_of(plan),
               mentions(R"(backward steps of input 0: they leave it in "dp,_,_/sum=tp")"));
  }
  SECTION("a gradient is dropped") {
    use.backward.clear();
    use.gradient.reset();
    CHECK_THAT(faults_of(plan), mentions("a reader gives it a gradient"));
  }
  SECTION("a weight's gradient is not summed over the batch") {
    plan.stages[0].parameters[0].sync.clear();
    CHECK_THAT(faults_of(plan), mentions("sync steps: they leave it in"));
  }
}

TEST_CASE("the validator rejects a bias that every rank adds") {
  Plan plan = megatron_gpt2();
  Use& bias = locate(plan, "transformer.h.0.mlp.c_proj").use(2);
  bias.layout.pending = {};
  bias.forward.clear();
  CHECK_THAT(faults_of(plan), mentions(R"(input 2: it is "_", but must be "_/sum=tp", because it )"
                                       "joins the sum once"));
}

TEST_CASE("the validator rejects a sum that passes a nonlinear operator") {
  Plan plan = valid(classic_plan(mlp({4, 8}, 8), job_on("h100:1x2", 4), {.tp = 2}));
  const Located norm = locate(plan, "norm");
  norm.use(0).layout = norm.instruction.outputs[0] = layout_in(plan, "_,_/sum=tp");
  CHECK_THAT(faults_of(plan), mentions(R"("norm": its output "_,_/sum=tp" has a sum pending)"));
}

TEST_CASE("the validator rejects a cut in a factor that must be whole") {
  Plan plan = valid(classic_plan(mlp({4, 8}, 8), job_on("h100:1x2", 4), {.tp = 2}));
  const Located norm = locate(plan, "norm");
  norm.use(0).layout = norm.instruction.outputs[0] = layout_in(plan, "_,tp");
  CHECK_THAT(faults_of(plan), mentions("cuts a factor of 8 that must be whole"));
}

TEST_CASE("the validator rejects a missing exchange or halo") {
  Plan plan = spatial_convnet();
  SECTION("exchange") {
    locate(plan, "norm").instruction.exchanges.clear();
    CHECK_THAT(faults_of(plan),
               mentions(R"(has nothing where there must be sum of "sum" along dp.tp in forward)"));
  }
  SECTION("halo") {
    locate(plan, "conv").instruction.halos.clear();
    CHECK_THAT(faults_of(plan), mentions(R"(there must be dimension 2 cut as "tp", length 13)"));
  }
}

TEST_CASE("the validator rejects random streams that differ between copies") {
  Plan plan = megatron_gpt2();
  locate_kind(plan, "dropout").instruction.random_axes = axes_in(plan, "dp.tp");
  CHECK_THAT(faults_of(plan), mentions("differ along dp.tp, but must differ along dp"));
}

TEST_CASE("the validator rejects wrong buckets") {
  Plan plan = valid(find_plan(mlp({2, 8}, 8), job_on("h100:1x4", 2),
                              {.dp = 2, .layouts = {{"w1", "dp,tp"}, {"up", "dp,_"}}}));
  const Located up = locate(plan, "up");
  REQUIRE(count(up.use(1).forward) == 2);
  const auto bucket_for = [&](const Step& step) -> Bucket& {
    return *std::ranges::find_if(up.block.buckets, [&](const Bucket& bucket) {
      return bucket.kind == step.kind && bucket.axes == step.axes &&
             std::ranges::count(bucket.parameters, up.use(1).tensor) > 0;
    });
  };
  Bucket& first = bucket_for(up.use(1).forward[0]);
  Bucket& second = bucket_for(up.use(1).forward[1]);
  SECTION("a parameter is left out") {
    std::erase(second.parameters, up.use(1).tensor);
    CHECK_THAT(faults_of(plan), mentions("must be in a gather bucket, but is in none"));
  }
  SECTION("one comes before what it needs") {
    std::swap(first, second);
    CHECK_THAT(faults_of(plan), mentions(R"(it lists "w1", whose next gather collective is no)"));
  }
}

TEST_CASE("the validator holds a plan to its job") {
  Plan plan = spatial_convnet();
  SECTION("devices") {
    plan.job.cluster.nodes = 2;
    CHECK_THAT(faults_of(plan), mentions("has 4 devices, but the cluster has 8"));
  }
  SECTION("samples") {
    plan.job.global_batch = 8;
    CHECK_THAT(faults_of(plan), mentions("8 samples, 4 at a time, take 2"));
    plan.micro_batches = 2;
    CHECK_THAT(faults_of(plan), mentions(R"(must be one, because operator "norm" couples)"));
  }
  SECTION("time") {
    plan.estimate.time.compute = std::nan("");
    CHECK_THAT(faults_of(plan), mentions("not finite"));
  }
  SECTION("memory") {
    plan.estimate.peak_memory_bytes -= std::exchange(plan.estimate.memory.weights, 0);
    CHECK_THAT(faults_of(plan), mentions("weights take 0 bytes, but the stored layouts hold"));
  }
}

TEST_CASE("the validator takes an empty plan, and stops after some dozens of faults") {
  CHECK_FALSE(plan_faults({}).empty());
  Plan plan = megatron_gpt2();
  for (Block& block : plan.stages[0].blocks) block.uses.clear();
  CHECK(count(plan_faults(plan)) == 40);
}

}  // namespace
}  // namespace shardplan::validation
