#include "planner/explain/detail.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "planner/explain/variants.h"
#include "planner/plan/assemble.h"
#include "planner/search/search.h"
#include "planner/verify/validate.h"
#include "planner/verify/verify.h"
#include "tests/support/catch.h"
#include "tests/support/models.h"

namespace shardplan {
namespace {

const std::string kKeys = "model.layers.1.self_attn.k_proj";

Graph three_layer_llama() {
  return llama(
      {.layers = 3, .hidden = 256, .heads = 8, .kv_heads = 2, .vocabulary = 1001, .sequence = 64});
}

Detail detail_in(const Plan& plan, const std::string& name, const Pins& pins = {}) {
  return detail_of(plan, decisions_of(plan), pins, name);
}

// Each written out in full, in no order.
std::vector<Plan> plans_with_variants(const Plan& plan, const Named& named) {
  const Decisions own = decisions_of(plan);
  const TensorId output = own.stand_ins[plan.graph.operators[named.op].outputs[0]];
  const OperatorId op = own.setting.model.producers[output];
  const TensorId stand_in = own.stand_ins[named.tensor];
  const Decisions decisions = with_own_uses(own, op, {});
  Pricer pricer(decisions.setting);
  std::vector<Plan> plans;
  for (const Variant& variant : named.is_parameter ? parameter_variants(decisions, stand_in, {}, {})
                                                   : strategy_variants(decisions, op, {}, {})) {
    Choices choices = decisions.choices;
    if (variant.storage) choices.storage[stand_in] = *variant.storage;
    if (variant.candidate) {
      choices = with_strategy(pricer, choices, op, variant.candidate->layouts, {});
    }
    plans.push_back(assemble_plan(pricer, choices, decisions.staging, plan.graph, own.stand_ins));
  }
  return plans;
}

std::vector<std::string> names_but_repeats(const Plan& plan) {
  const std::vector<TensorId> stand_ins = decisions_of(plan).stand_ins;
  std::set<TensorId> seen;
  std::vector<std::string> names;
  for (TensorId id = count(stand_ins) - 1; id >= 0; --id) {
    const Tensor& tensor = plan.graph.tensors[id];
    const bool is_given = tensor.kind == TensorKind::kInput || tensor.kind == TensorKind::kConstant;
    if (!is_given && seen.insert(stand_ins[id]).second) names.push_back(tensor.name);
  }
  return names;
}

std::vector<Step> forward_collectives_to(const Plan& plan, OperatorId op, int input) {
  std::vector<Step> steps;
  for (const Stage& stage : plan.stages) {
    for (const Block& block : stage.blocks) {
      const auto instruction = std::ranges::find(block.instructions, op, &Instruction::op);
      if (instruction == block.instructions.end()) continue;
      steps = block.uses[instruction->inputs[input].use].forward;
    }
  }
  std::erase_if(steps, [](const Step& step) { return !is_collective(step.kind); });
  return steps;
}

// Returns how many alternatives there were.
int check_alternatives_are_plans(const Plan& plan, const std::string& name) {
  CAPTURE(name);
  const Detail detail = detail_in(plan, name);
  CHECK(detail.chosen.estimate == plan.estimate);
  for (int input = 0; input < count(detail.chosen.inputs); ++input) {
    CHECK(detail.chosen.inputs[input].forward ==
          forward_collectives_to(plan, detail.named.op, input));
  }
  std::vector<Estimate> priced;
  priced.reserve(detail.alternatives.size());
  for (const Alternative& one : detail.alternatives) priced.push_back(one.choice.estimate);
  std::vector<Estimate> read_back;
  for (const Plan& other : plans_with_variants(plan, detail.named)) {
    CHECK_THAT(plan_faults(other), Catch::Equals(std::vector<std::string>()));
    CHECK(other.stages != plan.stages);
    read_back.push_back(repriced(other, other.job).estimate);
  }
  CHECK(std::ranges::is_permutation(priced, read_back));
  return count(priced);
}

TEST_CASE("every alternative is a valid plan, which costs what is said once it is read back") {
  const Graph graph = three_layer_llama();
  const Job job = job_on("h100:2x4", 8);
  const Pins hybrid = {.tp = 2, .shard_degree = 2, .zero = 3, .sequence_parallel = true};
  int alternatives = 0;
  for (const Plan& plan :
       {classic_plan(graph, job, hybrid), classic_plan(graph, job, {.tp = 4, .pp = 2}),
        sample_plan(graph, job, {.cp = 2, .pp = 1}, 3),
        sample_plan(mlp({6, 10, 32}, 48), job_on("h100:1x6", 6), {.dp = 2}, 1)}) {
    for (const std::string& name : names_but_repeats(plan)) {
      alternatives += check_alternatives_are_plans(plan, name);
    }
  }
  CHECK(alternatives > 300);
}

TEST_CASE("alternatives compute what the unsharded graph does") {
  const Plan plan = classic_plan(mlp({4, 6, 8}, 12), job_on("cpu:1x4", 4), {.tp = 2, .zero = 2});
  const std::vector<Plan> others =
      plans_with_variants(plan, detail_in(plan, GENERATE("up", "down", "norm", "w2")).named);
  CHECK(!others.empty());
  for (const Plan& other : others) {
    const Verification verification = verify(other, 0);
    CHECK_THAT(verification.faults, Catch::Equals(std::vector<std::string>()));
    CHECK(verification.simulation);
  }
}

Graph lone_linear() {
  GraphBuilder builder("linear");
  const TensorId x = builder.input("x", {8, 64, 4096}, DType::kFloat32);
  const TensorId y = builder.apply("y", "linear", {x, builder.parameter("w", {8192, 4096})});
  const TensorId loss = builder.apply("loss", "mean", {y});
  return std::move(builder).finish({loss});
}

const Alternative& at_zero(const Detail& detail, int zero, bool stays_gathered = false) {
  const auto found = std::ranges::find_if(detail.alternatives, [&](const Alternative& one) {
    const ChosenStorage& storage = one.choice.parameters[0];
    return storage.parameter.zero == zero && storage.stays_gathered == stays_gathered;
  });
  REQUIRE(found != detail.alternatives.end());
  return *found;
}

TEST_CASE("a graph's only parameter at another ZeRO stage costs what that classic layout does") {
  Job job = job_on("h100:1x4", 8);
  const auto estimate_at = [&](int zero) {
    return classic_plan(lone_linear(), job, {.zero = zero}).estimate;
  };
  job.memory_limit_bytes = estimate_at(0).peak_memory_bytes - 1;
  const Plan plan = classic_plan(lone_linear(), job, {.zero = 1});
  const Detail detail = detail_in(plan, "w");
  for (const int zero : {0, 2, 3})
    CHECK(at_zero(detail, zero).choice.estimate == estimate_at(zero));
  CHECK(at_zero(detail, 0).standing == Standing::kOverLimit);
  CHECK(at_zero(detail, 3).standing == Standing::kSlower);
  CHECK(!at_zero(detail, 2).pin);  // it is stored as the plan's is
  CHECK(at_zero(detail, 3).pin.value_or(LayoutPin()).layout == "dp,_");

  CHECK(at_zero(detail_in(plan, "w", {.zero = 1}), 3).barred_by == "--zero 1");
  CHECK(at_zero(detail_in(plan, "w", {.layouts = {{"w*", "_,_"}}}), 3).barred_by == "--pin w*=_,_");
}

TEST_CASE("an alternative that is better than the plan is said to be") {
  const Plan plan = classic_plan(lone_linear(), job_on("h100:1x4", 8), {.zero = 3});
  CHECK(at_zero(detail_in(plan, "w"), 1).standing == Standing::kFaster);

  const Plan deep = classic_plan(llama(), job_on("h100:1x4", 8), {.zero = 3});
  const Detail keys = detail_in(deep, kKeys + ".weight");
  CHECK(at_zero(keys, 3, true).choice.estimate.step_seconds < deep.estimate.step_seconds);
  CHECK(at_zero(keys, 3, true).standing == Standing::kNotClassic);
}

TEST_CASE("an alternative is barred where the search, under the plan's pins, does not allow it") {
  const Graph graph = three_layer_llama();
  const Job job = job_on("h100:1x4", 4);
  const auto standings = [&](const Pins& pins, const Job& for_job) {
    std::set<std::string> barred_by;
    const Plan plan = classic_plan(graph, for_job, pins);
    for (const Alternative& one : detail_in(plan, "mlp.down_proj", pins).alternatives) {
      CHECK(one.barred_by.empty() == (one.standing > Standing::kPinnedOut));
      barred_by.insert(one.barred_by);
    }
    return barred_by;
  };
  Job megatron = job;
  megatron.runtime = Runtime::kMegatron;
  CHECK(standings({.tp = 2}, job) == std::set<std::string>{"", "--tp 2"});
  CHECK(standings({.tp = 2}, megatron) == std::set<std::string>{"", "the megatron runtime"});
  CHECK(standings({.tp = 2, .target = Target::kMegatron}, megatron) ==
        std::set<std::string>{"megatron"});
}

TEST_CASE("an alternative's pin gives a plan with its layout in every repeat") {
  const Graph graph = three_layer_llama();
  const Job job = job_on("h100:2x8", 8);
  // The axis `shard` is here only a part of what a pin means by that word.
  const Pins mesh = {.dp = 4, .tp = 2, .cp = 2, .pp = 1, .micro_batch = 1, .shard_degree = 2};
  const Plan plan = classic_plan(graph, job, mesh);
  const Detail detail = detail_in(plan, kKeys + GENERATE(as<std::string>(), "", ".weight"));
  int pinned = 0;
  for (const Alternative& alternative : detail.alternatives) {
    if (!alternative.pin) continue;
    ++pinned;
    Pins pins = mesh;
    pins.layouts = {*alternative.pin};
    CAPTURE(pins.layouts[0].glob, pins.layouts[0].layout);
    const Plan other = classic_plan(graph, job, pins);
    const Choice& choice = alternative.choice;
    for (const char* layer : {"0", "1", "2"}) {
      const std::string op = fmt::format("model.layers.{}.self_attn.k_proj", layer);
      if (detail.named.is_parameter) {
        CHECK(parameter_named(other, op + ".weight").stored ==
              choice.parameters[0].parameter.stored);
      } else {
        CHECK(output_layout(other, op) == to_text(choice.outputs[0].layout, plan.device_matrix));
      }
    }
  }
  CHECK(pinned >= 3);
}

TEST_CASE("a name may be any repeat's, a dotted end or a glob; a wrong one gets the nearest") {
  const Plan plan = classic_plan(three_layer_llama(), job_on("h100:1x2", 2), {});
  CHECK(detail_in(plan, kKeys).named.name == kKeys);
  CHECK(detail_in(plan, kKeys).repeats == 3);
  CHECK(detail_in(plan, "mlp.up_proj").named.name == "model.layers.0.mlp.up_proj");
  CHECK(detail_in(plan, "*.up_proj.weight").named.is_parameter);
  CHECK_THROWS_WITH(detail_in(plan, "model.layers.2.mlp.up_prj"),
                    mentions("nearest names are\n  \"model.layers.2.mlp.up_proj\""));
  CHECK_THROWS_WITH(detail_in(plan, "Down"), mentions("are\n  \"model.layers.0.mlp.down_proj\""));
  CHECK_THROWS_WITH(detail_in(plan, "weight"), mentions("fits several"));
}

TEST_CASE("a pin's glob takes a name's own stars and brackets literally") {
  GraphBuilder builder("odd");
  const TensorId x = builder.input("x", {4, 8}, DType::kFloat32);
  const TensorId y = builder.apply("y", "linear", {x, builder.parameter("w[0]=*", {8, 8})});
  builder.parameter("w0=unread", {8, 8});
  const Graph graph = std::move(builder).finish({y});
  const Job job = job_on("h100:1x2", 4);
  const Plan plan = classic_plan(graph, job, {});
  const LayoutPin pin = at_zero(detail_in(plan, "w[0]=*"), 3).pin.value_or(LayoutPin());
  const Plan pinned = classic_plan(graph, job, {.layouts = {pin}});
  CHECK(stored_layout(pinned, "w[0]=*") == "dp,_");
  CHECK(stored_layout(pinned, "w0=unread") == "_,_");
  CHECK(detail_in(plan, "w0=unread").chosen.inputs.empty());
}

}  // namespace
}  // namespace shardplan
