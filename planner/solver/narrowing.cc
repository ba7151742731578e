#include "planner/solver/narrowing.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "planner/solver/memory.h"

namespace shardplan::solver {

Narrowing::Narrowing(const Model& model) : fates_(model.costs.size()) {
  size_t options = 0;
  for (const auto costs : model.costs) options += costs.size();
  options_.resize(options);
  int next = 0;
  for (int variable = 0; variable < model.variables(); ++variable) {
    const int first = next;
    const std::span<const Cost> costs = model.costs[variable];
    for (int option = 0; option < count(costs); ++option) {
      options_[next] = option;
      next += costs[option] < kForbidden ? 1 : 0;
    }
    fates_[variable] = {.first = first, .size = next - first, .leader = variable};
  }
}

void Narrowing::follow(int follower, int leader, std::span<const int> partners) {
  fates_[follower].leader = fates_[leader].leader;
  std::ranges::copy(partners, options_.begin() + fates_[follower].first);
}

void Narrowing::assign_targets(bool fix_single_options) {
  for (int variable = 0; variable < count(fates_); ++variable) {
    Fate& fate = fates_[variable];
    const bool fixed = fix_single_options && fate.size == 1;
    if (fate.leader == variable && !fixed) fate.target = targets_++;
  }
  for (Fate& fate : fates_) fate.target = fates_[fate.leader].target;
}

Choices Narrowing::widen(const Choices& choices) const {
  Choices wider(fates_.size());
  for (int variable = 0; variable < count(wider); ++variable) {
    wider[variable] = kept(variable)[target(variable) == kFixed ? 0 : choices[target(variable)]];
  }
  return wider;
}

namespace {

// Writes the smaller model. Its storage is sized once, so that spans into it stay valid.
class Narrower {
 public:
  Narrower(const Model& model, const Narrowing& narrowing)
      : model_(model), narrowing_(narrowing), costs_(narrowing.targets()) {
    result_.fixed_cost = model.fixed_cost;
    result_.storage = std::make_unique<std::vector<int64_t>>(most_entries());
    unused_ = *result_.storage;
  }

  Model run(bool merge_parallel_links) && {
    for (int variable = 0; variable < model_.variables(); ++variable) add_variable(variable);
    for (const Link& link : model_.links) {
      if (!survives(link)) fold_link(link);
    }
    add_links(merge_parallel_links);
    add_loads();
    result_.costs.assign(costs_.begin(), costs_.end());
    return std::move(result_);
  }

 private:
  std::span<const int> kept(int variable) const { return narrowing_.kept(variable); }
  int target(int variable) const { return narrowing_.target(variable); }
  bool fixed(int variable) const { return target(variable) == Narrowing::kFixed; }
  bool survives(const Link& link) const {
    return !fixed(link.from) && !fixed(link.to) && target(link.from) != target(link.to);
  }

  size_t most_entries() const {
    size_t entries = 0;
    for (int variable = 0; variable < model_.variables(); ++variable) {
      entries += kept(variable).size();
    }
    for (const Link& link : model_.links) {
      if (survives(link)) entries += kept(link.from).size() * kept(link.to).size();
    }
    for (const Load& load : model_.loads) entries += kept(load.variable).size();
    return entries;
  }

  std::span<int64_t> take_zeros(size_t size) {
    return std::exchange(unused_, unused_.subspan(size)).first(size);
  }

  // Where the costs of a variable's kept options add up.
  std::span<Cost> sums_for(int variable) {
    if (fixed(variable)) return {&result_.fixed_cost, 1};
    std::span<Cost>& sums = costs_[target(variable)];
    if (sums.empty()) sums = take_zeros(kept(variable).size());
    return sums;
  }

  void add_variable(int variable) {
    const std::span<Cost> sums = sums_for(variable);
    const std::span<const int> options = kept(variable);
    for (int i = 0; i < count(sums); ++i) {
      sums[i] = add_cost(sums[i], model_.costs[variable][options[i]]);
    }
  }

  // A link with a fixed end, or between merged variables, is a cost of one variable at most.
  void fold_link(const Link& link) {
    const std::span<Cost> sums = sums_for(fixed(link.from) ? link.to : link.from);
    const int columns = model_.options(link.to);
    for (int i = 0; i < count(sums); ++i) {
      const int row = kept(link.from)[fixed(link.from) ? 0 : i];
      const int column = kept(link.to)[fixed(link.to) ? 0 : i];
      sums[i] = add_cost(sums[i], link.costs[(row * columns) + column]);
    }
  }

  // The surviving links, each as an arc from the end with the lower target, listed by that target.
  Lists<std::pair<int, Arc>> surviving_arcs() const {
    const auto fill = [&](const auto& add) {
      for (const Link& link : model_.links) {
        if (!survives(link)) continue;
        const int columns = model_.options(link.to);
        if (target(link.from) < target(link.to)) {
          add(target(link.from), {link.from, Arc{link.costs.data(), link.to, columns, 1}});
        } else {
          add(target(link.to), {link.to, Arc{link.costs.data(), link.from, 1, columns}});
        }
      }
    };
    return {narrowing_.targets(), fill};
  }

  void add_links(bool merge_parallel_links) {
    const auto arcs = surviving_arcs();
    struct Table {
      int from = -1;
      std::span<Cost> sums;
    };
    std::vector<Table> latest_to(costs_.size());
    result_.links.reserve(model_.links.size());
    for (int from = 0; from < count(costs_); ++from) {
      for (const auto& [variable, arc] : arcs[from]) {
        const int to = target(arc.neighbour);
        Table& table = latest_to[to];
        if (table.from != from || !merge_parallel_links) {
          table = {from, take_zeros(costs_[from].size() * costs_[to].size())};
          result_.links.push_back({from, to, table.sums});
        }
        add_table(variable, arc, table.sums);
      }
    }
  }

  void add_table(int variable, Arc arc, std::span<Cost> sums) const {
    const std::span<const int> columns = kept(arc.neighbour);
    auto sum = sums.begin();
    for (const int row : kept(variable)) {
      for (const int column : columns) {
        *sum = add_cost(*sum, arc.at(row, column));
        ++sum;
      }
    }
  }

  int64_t least_usage(const Load& load) const {
    int64_t least = std::numeric_limits<int64_t>::max();
    for (const int option : kept(load.variable)) least = std::min(least, load.usages[option]);
    return least;
  }

  void add_loads() {
    const auto least_of = [&](const Load& load) { return least_usage(load); };
    for (const Wide left : room_left_after(model_, least_of)) {
      result_.rooms.push_back(static_cast<int64_t>(std::max<Wide>(left, -1)));
    }
    result_.loads.reserve(model_.loads.size());
    for (const Load& load : model_.loads) {
      const int64_t least = least_usage(load);
      const std::span<int64_t> usages = take_zeros(kept(load.variable).size());
      std::ranges::transform(kept(load.variable), usages.begin(),
                             [&](int option) { return load.usages[option] - least; });
      if (std::ranges::max(usages) == 0) continue;
      result_.loads.push_back({target(load.variable), load.begin, load.end, usages});
    }
  }

  const Model& model_;
  const Narrowing& narrowing_;
  Model result_;
  std::vector<std::span<Cost>> costs_;  // the result's, while they are written
  std::span<int64_t> unused_;
};

}  // namespace

Model narrow(const Model& model, const Narrowing& narrowing, bool merge_parallel_links) {
  return Narrower(model, narrowing).run(merge_parallel_links);
}

}  // namespace shardplan::solver
