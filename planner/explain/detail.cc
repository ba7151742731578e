#include "planner/explain/detail.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "planner/explain/variants.h"
#include "planner/plan/routing.h"
#include "planner/search/finalists.h"

namespace shardplan {
namespace {

// Each takes a ledger of the whole folded graph.
constexpr int kMostAlternatives = 64;

// Of a step. Sums in another order differ by less.
constexpr double kRoundingShare = 1e-9;

bool is_classic(const Variant& variant, bool sequence_parallel) {
  if (!variant.candidate) return false;  // a classic layout stores all parameters alike
  return sequence_parallel ? variant.candidate->classic_sequence : variant.candidate->classic_plain;
}

// The pin that holds tp to a classic use which this is not.
std::optional<std::string> tp_pin_against(const Candidate& candidate, const Pins& pins) {
  if (pins.tp && !candidate.classic_plain && !candidate.classic_sequence) {
    return fmt::format("--tp {}", *pins.tp);
  }
  if (pins.sequence_parallel == true && !candidate.classic_sequence) return "--sequence-parallel";
  if (pins.sequence_parallel == false && !candidate.classic_plain) return "--no-sequence-parallel";
  return std::nullopt;
}

// Prices the variants of one operator or parameter, and says where each stands.
class Judge {
 public:
  Judge(const Plan& plan, const Decisions& decisions, const Pins& pins, const Named& named,
        OperatorId op, const std::stop_token& stop)
      : plan_(plan),
        decisions_(decisions),
        pins_(pins),
        named_(named),
        op_(op),
        stand_in_(decisions.stand_ins[named.tensor]),
        limits_(limits_of(pins.target)),
        glob_(glob_for(plan.graph, decisions.stand_ins, named)),
        pricer_(decisions.setting, stop),
        chosen_(choice_of(pricer_, plan.graph, decisions, decisions.choices, named)) {}

  const Choice& chosen() const { return chosen_; }

  std::vector<Variant> variants() const {
    return named_.is_parameter ? parameter_variants(decisions_, stand_in_, limits_, pricer_.stop())
                               : strategy_variants(decisions_, op_, limits_, pricer_.stop());
  }

  Alternative judge(const Variant& variant) {
    const Choices choices = choices_with(variant);
    Alternative alternative = {
        .choice = choice_of(pricer_, plan_.graph, decisions_, choices, named_),
        .pin = pin_for(choices)};
    if (std::optional<std::string> framework = framework_against(variant)) {
      alternative.standing = Standing::kUnsupported;
      alternative.barred_by = std::move(*framework);
    } else if (std::optional<std::string> pin = pin_against(variant, choices)) {
      alternative.standing = Standing::kPinnedOut;
      alternative.barred_by = std::move(*pin);
    } else {
      alternative.standing = standing_on_merit(variant, alternative.choice.estimate);
    }
    return alternative;
  }

 private:
  Choices choices_with(const Variant& variant) const {
    Choices choices = decisions_.choices;
    if (variant.storage) choices.storage[stand_in_] = *variant.storage;
    if (!variant.candidate) return choices;
    return with_strategy(pricer_, std::move(choices), op_, variant.candidate->layouts,
                         variant.runnable ? limits_ : TargetLimits());
  }

  // The layout that a pin on this tensor of the plan's graph fixes, if it is not the plan's.
  std::optional<Layout> changed_layout(const Choices& choices, TensorId tensor) const {
    const TensorId id = decisions_.stand_ins[tensor];
    const Layout& layout = origin_of(pricer_.model(), choices, id).value;
    if (layout == origin_of(pricer_.model(), decisions_.choices, id).value) return std::nullopt;
    return layout;
  }

  std::optional<LayoutPin> pin_for(const Choices& choices) const {
    const std::optional<Layout> layout = changed_layout(choices, named_.tensor);
    if (!glob_ || !layout) return std::nullopt;
    const std::optional<std::string> text = pin_spelling(decisions_.setting, stand_in_, *layout);
    return text ? std::optional(LayoutPin{*glob_, *text}) : std::nullopt;
  }

  std::optional<std::string> framework_against(const Variant& variant) const {
    const bool classic = is_classic(variant, plan_.degrees.sequence_parallel);
    if (!variant.runnable || (limits_.own_decoder && !classic)) return std::string(limits_.name);
    if (traits_of(plan_.job.runtime).classic_only && !classic) return "the megatron runtime";
    return std::nullopt;
  }

  std::optional<std::string> pin_against(const Variant& variant, const Choices& choices) const {
    std::vector<std::pair<TensorId, OperatorId>> touched;  // with their writers
    touched.reserve(chosen_.outputs.size() + chosen_.parameters.size());
    for (const ChosenOperand& output : chosen_.outputs)
      touched.emplace_back(output.tensor, named_.op);
    for (const ChosenStorage& stored : chosen_.parameters) {
      touched.emplace_back(stored.parameter.tensor, kNoOperator);
    }
    for (const auto& [tensor, writer] : touched) {
      const LayoutPin* pin = pin_on(plan_.graph, tensor, writer, pins_);
      if (pin != nullptr && changed_layout(choices, tensor)) {
        return fmt::format("--pin {}={}", pin->glob, pin->layout);
      }
    }
    if (variant.storage && pins_.zero && variant.storage->zero != pins_.zero) {
      return fmt::format("--zero {}", *pins_.zero);
    }
    return variant.candidate ? tp_pin_against(*variant.candidate, pins_) : std::nullopt;
  }

  Standing standing_on_merit(const Variant& variant, const Estimate& estimate) const {
    const Estimate& own = chosen_.estimate;
    if (!estimate.fits() && estimate.peak_memory_bytes > own.peak_memory_bytes) {
      return Standing::kOverLimit;
    }
    const double extra = estimate.step_seconds - own.step_seconds;
    if (std::abs(extra) <= kRoundingShare * own.step_seconds) return Standing::kAsFast;
    if (extra > 0) return Standing::kSlower;
    const bool leaves_classic =
        plan_.classic && !is_classic(variant, plan_.degrees.sequence_parallel);
    return leaves_classic && estimate.step_seconds * kClassicMargin >= own.step_seconds
               ? Standing::kNotClassic
               : Standing::kFaster;
  }

  const Plan& plan_;
  const Decisions& decisions_;
  const Pins& pins_;
  const Named& named_;
  OperatorId op_;  // this and the next are the folded graph's
  TensorId stand_in_;
  TargetLimits limits_;
  std::optional<std::string> glob_;
  Pricer pricer_;
  Choice chosen_;
};

void add_readers(Detail& detail, const Plan& plan) {
  std::set<int> positions;
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const Block& block : plan.stages[stage].blocks) {
      for (const Instruction& instruction : block.instructions) {
        const Operator& op = plan.graph.operators[instruction.op];
        if (std::ranges::count(op.inputs, detail.named.tensor) == 0) continue;
        if (instruction.op != detail.named.op) detail.other_readers.push_back(instruction.op);
        positions.insert(static_cast<int>(stage % plan.degrees.pp));
      }
    }
  }
  detail.positions.assign(positions.begin(), positions.end());
}

}  // namespace

Detail detail_of(const Plan& plan, const Decisions& decisions, const Pins& pins,
                 const std::string& name, const std::stop_token& stop) {
  const Model& model = decisions.setting.model;
  Detail detail = {.named = find_named(plan.graph, decisions.stand_ins, name, stop)};
  const Named& named = detail.named;
  detail.repeats = model.folded.copies[decisions.stand_ins[named.tensor]];
  if (named.is_parameter) add_readers(detail, plan);
  OperatorId op = kNoOperator;
  if (named.op != kNoOperator) {
    op = model.producers[decisions.stand_ins[plan.graph.operators[named.op].outputs[0]]];
    detail.rule = to_text(model.rules[op]);
  }
  const Decisions parted = op == kNoOperator ? decisions : with_own_uses(decisions, op, stop);
  Judge judge(plan, parted, pins, named, op, stop);
  detail.chosen = judge.chosen();
  std::vector<Variant> variants = judge.variants();
  detail.unlisted = std::max(0, count(variants) - kMostAlternatives);
  variants.resize(count(variants) - detail.unlisted);
  detail.alternatives.reserve(variants.size());
  for (const Variant& variant : variants) detail.alternatives.push_back(judge.judge(variant));
  std::ranges::stable_sort(detail.alternatives, {}, [](const Alternative& alternative) {
    const Estimate& estimate = alternative.choice.estimate;
    return std::pair(estimate.step_seconds, estimate.peak_memory_bytes);
  });
  return detail;
}

}  // namespace shardplan
