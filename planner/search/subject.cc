#include "planner/search/subject.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/plan/staging.h"
#include "planner/rules/catalog.h"
#include "planner/search/effort.h"
#include "planner/search/pin_reading.h"
#include "planner/search/target_meshes.h"

namespace shardplan {
namespace {

// With each word between dots that nearly spells a word of the graph's names replaced by that.
std::string respelt_glob(const Graph& graph, const std::string& glob) {
  constexpr size_t kMostWords = 16;
  std::vector<std::string_view> words = split_text(glob, '.');
  if (words.size() > kMostWords) return glob;
  std::set<std::string_view> known;
  for (const Tensor& tensor : graph.tensors) {
    for (const std::string_view word : split_text(tensor.name, '.')) known.insert(word);
  }
  for (std::string_view& word : words) {
    if (known.contains(word) || word.find_first_of("*?[") != std::string_view::npos) continue;
    const auto distance = [&](std::string_view other) {
      return is_near_miss(word, other) ? edit_distance(word, other) : SIZE_MAX;
    };
    const auto nearest = std::ranges::min_element(known, {}, distance);
    if (nearest != known.end() && is_near_miss(word, *nearest)) word = *nearest;
  }
  return fmt::format("{}", fmt::join(words, "."));
}

[[noreturn]] void refuse_unmatched_pin(const Graph& graph, const std::vector<OperatorId>& writers,
                                       const std::string& glob) {
  const std::string respelt = respelt_glob(graph, glob);
  bool helps = false;
  for (TensorId id = 0; id < count(writers) && !helps; ++id) {
    helps = pin_fits(graph, id, writers[id], respelt);
  }
  refuse("pin: {} matches no parameter and no operator{}", in_quotes(glob),
         helps ? fmt::format("; did you mean {}?", in_quotes(respelt)) : "");
}

std::vector<int> mark_pinned(const Graph& graph, const std::vector<LayoutPin>& pins,
                             const std::stop_token& stop) {
  std::vector<int> marks(graph.tensors.size());
  const std::vector<OperatorId> writers = producers(graph);
  for (int pin = 0; pin < count(pins); ++pin) {
    throw_if_stopped(stop);
    bool matched = false;
    for (TensorId id = 0; id < count(marks); ++id) {
      if (!pin_fits(graph, id, writers[id], pins[pin].glob)) continue;
      marks[id] = pin + 1;
      matched = true;
    }
    if (!matched) refuse_unmatched_pin(graph, writers, pins[pin].glob);
  }
  return marks;
}

std::vector<std::string> missing_rules(const Graph& graph) {
  std::map<std::string, int> operators;
  for (const Operator& op : graph.operators) {
    if (!has_rule(op.kind) && !op.attributes.contains("rule")) ++operators[op.kind];
  }
  std::vector<std::string> warnings;
  warnings.reserve(operators.size());
  for (const auto& [kind, how_many] : operators) {
    warnings.push_back(
        fmt::format("there is no rule for {}, so every device runs all of it ({} in "
                    "the graph)",
                    in_quotes(kind), how_many));
  }
  return warnings;
}

// Of those that some operator can split; 1 if there is none.
int64_t longest_sequence(const Model& model) {
  int64_t longest = 1;
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    for (FactorId id = 0; id < count(model.rules[op].factors); ++id) {
      const FactorKind kind = model.rules[op].factors[id].kind;
      if (kind == FactorKind::kWhole || kind == FactorKind::kWindowed) continue;
      int64_t length = 1;
      for (const Part& part : model.structure.factors[op][id]) {
        if (part.role == Role::kSequence) length *= part.size;
      }
      longest = std::max(longest, length);
    }
  }
  return longest;
}

void check_sequence(const Subject& subject) {
  const int64_t cp = subject.pins.cp.value_or(1);
  if (cp == 1) return;
  const int64_t longest = subject.longest_sequence;
  if (longest == 1) refuse("cp: {} has nothing to split: the graph has no sequence to cut", cp);
  if (longest < cp) refuse("cp: {} is more than the sequence's length of {}", cp, longest);
}

int64_t common_experts(const Model& model) {
  int64_t common = 0;
  for (const Rule& rule : model.rules) {
    const auto experts = std::ranges::find_if(rule.factors, &Factor::counts_experts);
    if (experts != rule.factors.end()) common = std::gcd(common, experts->size);
  }
  return std::max<int64_t>(common, 1);
}

void check_experts(const Subject& subject) {
  const int64_t ep = subject.pins.ep.value_or(1);
  if (subject.experts % ep == 0) return;
  if (subject.experts == 1) refuse("ep: {} has nothing to split: the graph has no experts", ep);
  refuse("ep: {} does not divide the {} experts", ep, subject.experts);
}

void check_stages(const Subject& subject) {
  const int64_t virtual_stages = subject.pins.virtual_stages.value_or(1);
  const int64_t pp = subject.pins.pp.value_or(virtual_stages > 1 ? 2 : 1);
  if (virtual_stages > 1 && pp == 1) {
    refuse("virtual_stages: {} needs a pipeline; give pp above 1", virtual_stages);
  }
  if (const int blocks = block_count(subject.model); pp * virtual_stages > blocks) {
    refuse("{}: {} stages need a block each, but the graph has {}",
           virtual_stages > 1 ? "pp x virtual_stages" : "pp", pp * virtual_stages, blocks);
  }
}

void settle_batch(Subject& subject) {
  const int64_t own = batch_length(subject.whole).value_or(1);
  if (subject.job.global_batch == 0) subject.job.global_batch = own;
  within("the graph's batch", [&] { check_job(subject.job); });
  if (subject.batching.fixed && subject.job.global_batch != own) {
    refuse("global_batch: the graph's batch of {} cannot be made {}, because {}", own,
           subject.job.global_batch, *subject.batching.fixed);
  }
  if (subject.batching.coupled && own > 1) {
    subject.warnings.push_back(
        fmt::format("a step has one micro-batch, because {}", *subject.batching.coupled));
  }
}

}  // namespace

Subject subject_of(const Graph& graph, const Job& job, const Pins& pins,
                   const std::stop_token& stop) {
  check_job(job);
  check_pins(pins, job);
  Subject subject = {.job = job,
                     .pins = pins,
                     .limits = limits_of(pins.target),
                     .whole = graph_for_job(graph, job)};
  const std::vector<int> marks = mark_pinned(subject.whole, pins.layouts, stop);
  Folding folding = fold(subject.whole, marks, stop);
  if (const int left = count(folding.folded.graph.operators); left > kMaxUnfoldedOperators) {
    refuse("the graph has {} operators even with each repeated block counted once; the limit is {}",
           left, kMaxUnfoldedOperators);
  }
  subject.stand_ins = std::move(folding.stand_ins);
  subject.pin_marks.resize(folding.folded.graph.tensors.size());
  for (TensorId id = 0; id < count(marks); ++id)
    subject.pin_marks[subject.stand_ins[id]] = marks[id];
  subject.model = model_of(std::move(folding.folded), subject.pin_marks, stop);
  subject.batching =
      batching_of(subject.model.folded, subject.model.rules, subject.model.structure);
  subject.warnings = missing_rules(subject.whole);
  subject.classic_only = traits_of(job.runtime).classic_only || subject.limits.own_decoder;
  subject.classic_tp = pins.tp || pins.sequence_parallel || subject.classic_only;
  subject.longest_sequence = longest_sequence(subject.model);
  subject.experts = common_experts(subject.model);
  check_sequence(subject);
  check_experts(subject);
  check_stages(subject);
  settle_batch(subject);
  check_suits_target(subject);
  return subject;
}

}  // namespace shardplan
