#include "planner/solver/exact/repair.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "planner/solver/memory.h"

namespace shardplan::solver {
namespace {

// Rounds over all variables, in each of the two phases. Later ones find very little.
constexpr int kMostRepairRounds = 8;

// The fractional bits of a cost per byte.
constexpr int kRateBits = 32;

class Repairer {
 public:
  Repairer(const Model& model, Choices choices, Budget& budget)
      : model_(model),
        budget_(budget),
        arcs_(arcs_by_variable(model)),
        loads_(loads_by_variable(model)),
        choices_(std::move(choices)),
        left_(room_left(model, choices_)) {}

  Choices run() && {
    for (int round = 0; round < kMostRepairRounds && overfull(0, model_.points()); ++round) {
      if (!free_memory()) break;
    }
    if (overfull(0, model_.points())) return std::move(choices_);
    for (int round = 0; round < kMostRepairRounds; ++round) {
      if (!save_cost()) break;
    }
    return std::move(choices_);
  }

 private:
  struct Relief {
    Wide rate = 0;  // added cost per byte freed at an overfull point
    int variable = 0;
    int option = 0;
    auto operator<=>(const Relief&) const = default;
  };

  bool overfull(int begin, int end) {
    budget_.spend(end - begin);
    return std::any_of(left_.begin() + begin, left_.begin() + end,
                       [](Wide left) { return left < 0; });
  }

  // Does not saturate, so that one forbidden entry is better than two.
  Wide local_cost(int variable, int option) {
    budget_.spend(1 + count(arcs_[variable]));
    Wide cost = model_.costs[variable][option];
    for (const Arc& arc : arcs_[variable]) cost += arc.at(option, choices_[arc.neighbour]);
    return cost;
  }

  int64_t freed(const Load& load, int option) const {
    return load.usages[choices_[load.variable]] - load.usages[option];
  }

  void choose(int variable, int option) {
    for (const Load& load : loads_[variable]) {
      budget_.spend(load.end - load.begin);
      const int64_t change = freed(load, option);
      for (int point = load.begin; point < load.end; ++point) left_[point] += change;
    }
    choices_[variable] = option;
  }

  // Nothing unless the option is allowed and frees memory at overfull points.
  std::optional<Wide> relief_rate(int variable, int option, std::span<const int> overfull_before) {
    Wide relief = 0;
    for (const Load& load : loads_[variable]) {
      relief +=
          Wide{freed(load, option)} * (overfull_before[load.end] - overfull_before[load.begin]);
    }
    if (relief <= 0) return std::nullopt;
    const Wide cost = local_cost(variable, option);
    if (cost >= kForbidden) return std::nullopt;
    return ((cost - local_cost(variable, choices_[variable])) << kRateBits) / relief;
  }

  // One round; false if nothing changed.
  bool free_memory() {
    std::vector<int> overfull_before(left_.size() + 1);
    for (int point = 0; point < model_.points(); ++point) {
      overfull_before[point + 1] = overfull_before[point] + (left_[point] < 0 ? 1 : 0);
    }
    std::vector<Relief> reliefs;
    for (int variable = 0; variable < model_.variables(); ++variable) {
      for (int option = 0; option < model_.options(variable); ++option) {
        if (const auto rate = relief_rate(variable, option, overfull_before)) {
          reliefs.push_back({*rate, variable, option});
        }
      }
    }
    std::ranges::sort(reliefs, std::less{});

    bool changed = false;
    for (const Relief& relief : reliefs) {
      if (budget_.spent()) return false;
      const auto helps = [&](const Load& load) {
        return freed(load, relief.option) > 0 && overfull(load.begin, load.end);
      };
      if (std::ranges::none_of(loads_[relief.variable], helps)) continue;
      if (local_cost(relief.variable, relief.option) >= kForbidden) continue;
      choose(relief.variable, relief.option);
      changed = true;
    }
    return changed;
  }

  bool choose_if_it_fits(int variable, int option) {
    const int before = choices_[variable];
    choose(variable, option);
    const auto overflows = [&](const Load& load) { return overfull(load.begin, load.end); };
    if (std::ranges::none_of(loads_[variable], overflows)) return true;
    choose(variable, before);
    return false;
  }

  // One round; false if nothing changed.
  bool save_cost() {
    bool changed = false;
    for (int variable = 0; variable < model_.variables() && !budget_.spent(); ++variable) {
      Wide least = local_cost(variable, choices_[variable]);
      for (int option = 0; option < model_.options(variable); ++option) {
        const Wide cost = local_cost(variable, option);
        if (cost >= least || !choose_if_it_fits(variable, option)) continue;
        least = cost;
        changed = true;
      }
    }
    return changed;
  }

  const Model& model_;
  Budget& budget_;
  Lists<Arc> arcs_;
  Lists<Load> loads_;
  Choices choices_;
  std::vector<Wide> left_;  // by point
};

}  // namespace

Choices repair(const Model& model, Choices choices, Budget& budget) {
  return Repairer(model, std::move(choices), budget).run();
}

}  // namespace shardplan::solver
