#include "planner/explain/difference.h"

#include <map>
#include <tuple>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "planner/explain/numbered_names.h"
#include "planner/explain/words.h"

namespace shardplan {
namespace {

// What a plan says of one thing, as text.
using Facts = std::map<ChangeKind, std::string>;

// By name, and in the plan's order.
struct Listing {
  std::map<std::string_view, Facts> facts;
  std::vector<std::string_view> names;

  void add(std::string_view name, Facts said) {
    if (facts.emplace(name, std::move(said)).second) names.push_back(name);
  }
};

struct Inventory {
  Listing places;  // of each operator: its block's stage and recomputation
  Listing parameters;
  Listing operators;
};

// Those of one operator in one pass.
class CollectiveWords {
 public:
  explicit CollectiveWords(const DeviceMatrix& matrix) : matrix_(matrix) {}

  void add(std::string_view kind, AxisSet axes) {
    words_.push_back(fmt::format("{} {}", kind, to_text(matrix_, axes)));
  }

  void add(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      if (is_collective(step.kind)) add(word_for(step.kind), step.axes);
    }
  }

  void add_inner(const Instruction& instruction, Pass pass) {
    for (const HaloExchange& halo : instruction.halos) {
      if (halo.bytes > 0) add("halo", split_axes(halo.split.cuts));
    }
    if (instruction.dispatch) add("dispatch", instruction.dispatch->axes);
    for (const Exchange& exchange : instruction.exchanges) {
      if (exchange.pass == pass) add(word_for(StepKind::kAllReduce), exchange.axes);
    }
  }

  std::string text() const {
    return words_.empty() ? "none" : fmt::to_string(fmt::join(words_, ", "));
  }

 private:
  const DeviceMatrix& matrix_;
  std::vector<std::string> words_;
};

// A use's collectives belong to its first reader.
Facts operator_facts(const DeviceMatrix& matrix, const Block& block, const Instruction& instruction,
                     std::vector<bool>& was_read) {
  CollectiveWords forward(matrix);
  CollectiveWords backward(matrix);
  for (const Operand& operand : instruction.inputs) {
    if (was_read[operand.use]) continue;
    was_read[operand.use] = true;
    const Use& use = block.uses[operand.use];
    forward.add(use.forward);
    if (use.regather) backward.add(use.forward);
    backward.add(use.backward);
  }
  forward.add_inner(instruction, Pass::kForward);
  backward.add_inner(instruction, Pass::kBackward);
  std::vector<std::string> outputs;
  outputs.reserve(instruction.outputs.size());
  for (const Layout& layout : instruction.outputs) outputs.push_back(to_text(layout, matrix));
  return {{ChangeKind::kOutputLayout, fmt::to_string(fmt::join(outputs, "; "))},
          {ChangeKind::kForwardCollectives, forward.text()},
          {ChangeKind::kBackwardCollectives, backward.text()}};
}

Inventory inventory_of(const Plan& plan, const std::stop_token& stop) {
  const DeviceMatrix& matrix = plan.device_matrix;
  Inventory all;
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const StoredParameter& held : plan.stages[stage].parameters) {
      all.parameters.add(plan.graph.tensors[held.tensor].name,
                         {{ChangeKind::kStoredLayout, to_text(held.stored, matrix)},
                          {ChangeKind::kGradientLayout, to_text(held.gradient, matrix)},
                          {ChangeKind::kOptimizerLayout, to_text(held.optimizer, matrix)}});
    }
    for (const Block& block : plan.stages[stage].blocks) {
      std::vector<bool> was_read(block.uses.size());
      for (const Instruction& instruction : block.instructions) {
        throw_if_stopped(stop);
        const std::string& name = plan.graph.operators[instruction.op].name;
        all.operators.add(name, operator_facts(matrix, block, instruction, was_read));
        all.places.add(name, {{ChangeKind::kStage, std::to_string(stage)},
                              {ChangeKind::kRecompute, std::string(word_for(block.recompute))}});
      }
    }
  }
  return all;
}

// Gathers like changes, in the order in which they first come.
class ChangeList {
 public:
  void compare(std::string_view name, const Facts& first, const Facts& second) {
    for (const auto& [kind, before] : first) {
      const std::string& after = second.at(kind);
      if (before == after) continue;
      const auto [entry, is_new] =
          places_.try_emplace({kind, without_numbers(name), before, after}, count(changes_));
      if (is_new) {
        changes_.push_back({.kind = kind, .first = before, .second = after});
        names_.emplace_back();
      }
      names_[entry->second].push_back(name);
    }
  }

  std::vector<Change> finish() && {
    for (int place = 0; place < count(changes_); ++place) {
      changes_[place].name = name_for_all(names_[place]);
      changes_[place].count = count(names_[place]);
    }
    return std::move(changes_);
  }

 private:
  std::map<std::tuple<ChangeKind, std::string, std::string, std::string>, int> places_;
  std::vector<Change> changes_;
  std::vector<std::vector<std::string_view>> names_;  // by change
};

}  // namespace

Difference difference_between(const Plan& first, const Plan& second, const std::stop_token& stop) {
  const Inventory ours = inventory_of(first, stop);
  const Inventory theirs = inventory_of(second, stop);
  ChangeList changes;
  for (const Stage& stage : first.stages) {
    for (const Block& block : stage.blocks) {
      const std::string& opener = first.graph.operators[block.instructions.front().op].name;
      const auto other = theirs.places.facts.find(opener);
      if (other == theirs.places.facts.end()) continue;
      changes.compare(block.name, ours.places.facts.at(opener), other->second);
    }
  }
  Difference difference;
  for (const auto part : {&Inventory::parameters, &Inventory::operators}) {
    int64_t shared = 0;
    for (const std::string_view name : (ours.*part).names) {
      throw_if_stopped(stop);
      const auto other = (theirs.*part).facts.find(name);
      if (other == (theirs.*part).facts.end()) continue;
      changes.compare(name, (ours.*part).facts.at(name), other->second);
      ++shared;
    }
    difference.only_in_first += count((ours.*part).names) - shared;
    difference.only_in_second += count((theirs.*part).names) - shared;
  }
  difference.changes = std::move(changes).finish();
  return difference;
}

}  // namespace shardplan
