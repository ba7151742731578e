#include "planner/solver/reduce/narrowing.h"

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
  Fate& fate = fates_[follower];
  fate.leader = fates_[leader].leader;
  if (count(partners) > fate.size) {
    fate.first = count(options_);
    options_.resize(options_.size() + partners.size());
  }
  fate.size = count(partners);
  std::ranges::copy(partners, options_.begin() + fate.first);
}

void Narrowing::assign_targets(bool fix_single_options) {
  for (Fate& fate : fates_) {
    if (fix_single_options && fate.size == 1) continue;
    int& target = fates_[fate.leader].target;
    if (target == kFixed) target = targets_++;
    fate.target = target;
  }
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
  Narrower(const Model& model, const Narrowing& narrowing, const Reductions& reductions)
      : model_(model),
        narrowing_(narrowing),
        reductions_(reductions),
        costs_(narrowing.targets()) {}

  Model run() && {
    survivors_.reserve(model_.links.size());
    std::vector<const Link*> folded;
    folded.reserve(model_.links.size());
    for (const Link& link : model_.links) {
      const bool survives = joins_two(link) && !(reductions_.separable_edges && is_separable(link));
      (survives ? survivors_ : folded).push_back(&link);
    }
    const auto arcs = surviving_arcs();
    result_.fixed_cost = model_.fixed_cost;
    result_.storage = std::make_unique<std::vector<int64_t>>(most_entries(arcs));
    unused_ = *result_.storage;

    for (int variable = 0; variable < model_.variables(); ++variable) add_variable(variable);
    for (const Link* link : folded) joins_two(*link) ? separate_link(*link) : fold_link(*link);
    add_links(arcs);
    add_loads();
    result_.costs.assign(costs_.begin(), costs_.end());
    return std::move(result_);
  }

 private:
  // Each from the end with the lower target, with that end, and listed by that target.
  using Arcs = Lists<std::pair<int, Arc>>;

  std::span<const int> kept(int variable) const { return narrowing_.kept(variable); }
  int target(int variable) const { return narrowing_.target(variable); }
  bool fixed(int variable) const { return target(variable) == Narrowing::kFixed; }
  bool joins_two(const Link& link) const {
    return !fixed(link.from) && !fixed(link.to) && target(link.from) != target(link.to);
  }
  Arc arc_of(const Link& link) const {
    return {link.costs.data(), link.to, model_.options(link.to), 1};
  }

  // Whether every entry is allowed, and the sum of a number for its row and one for its column.
  bool is_separable(const Link& link) const {
    const Arc arc = arc_of(link);
    const int top = kept(link.from).front();
    const int left = kept(link.to).front();
    for (const int row : kept(link.from)) {
      const Cost above_top = arc.at(row, left) - arc.at(top, left);
      for (const int column : kept(link.to)) {
        if (!arc.allows(row, column)) return false;
        if (arc.at(row, column) - arc.at(top, column) != above_top) return false;
      }
    }
    return true;
  }

  size_t most_entries(const Arcs& arcs) const {
    size_t entries = 0;
    std::vector<int> latest_from(costs_.size(), -1);
    for (int from = 0; from < count(costs_); ++from) {
      for (const auto& [variable, arc] : arcs[from]) {
        const bool is_parallel = std::exchange(latest_from[target(arc.neighbour)], from) == from;
        if (is_parallel && reductions_.parallel_edges) continue;
        entries += kept(variable).size() * kept(arc.neighbour).size();
      }
    }
    for (int variable = 0; variable < model_.variables(); ++variable) {
      entries += kept(variable).size();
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

  // The cheapest row goes to the columns' end, and what each row adds to it to the other.
  void separate_link(const Link& link) {
    const Arc arc = arc_of(link);
    const std::span<const int> rows = kept(link.from);
    const std::span<const int> columns = kept(link.to);
    const int cheapest =
        std::ranges::min(rows, {}, [&](int row) { return arc.at(row, columns[0]); });
    const std::span<Cost> by_row = sums_for(link.from);
    const std::span<Cost> by_column = sums_for(link.to);
    for (int i = 0; i < count(rows); ++i) {
      by_row[i] = add_cost(by_row[i], arc.at(rows[i], columns[0]) - arc.at(cheapest, columns[0]));
    }
    for (int i = 0; i < count(columns); ++i) {
      by_column[i] = add_cost(by_column[i], arc.at(cheapest, columns[i]));
    }
  }

  Arcs surviving_arcs() const {
    const auto fill = [&](const auto& add) {
      for (const Link* survivor : survivors_) {
        const Link& link = *survivor;
        const int columns = model_.options(link.to);
        if (target(link.from) < target(link.to)) {
          add(target(link.from), {link.from, arc_of(link)});
        } else {
          add(target(link.to), {link.to, Arc{link.costs.data(), link.from, 1, columns}});
        }
      }
    };
    return {narrowing_.targets(), fill};
  }

  void add_links(const Arcs& arcs) {
    struct Table {
      int from = -1;
      std::span<Cost> sums;
    };
    std::vector<Table> latest_to(costs_.size());
    result_.links.reserve(survivors_.size());
    for (int from = 0; from < count(costs_); ++from) {
      for (const auto& [variable, arc] : arcs[from]) {
        const int to = target(arc.neighbour);
        Table& table = latest_to[to];
        if (table.from != from || !reductions_.parallel_edges) {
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
  const Reductions& reductions_;
  std::vector<const Link*> survivors_;
  Model result_;
  std::vector<std::span<Cost>> costs_;  // the result's, while they are written
  std::span<int64_t> unused_;
};

}  // namespace

Model narrow(const Model& model, const Narrowing& narrowing, const Reductions& reductions) {
  return Narrower(model, narrowing, reductions).run();
}

}  // namespace shardplan::solver
