#include "planner/solver/reduce/merging.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shardplan::solver {
namespace {

// A follower with fewer options than its leader takes on as many, and its other tables grow. In one
// round they may grow to so many times the model's entries, within these limits.
constexpr int64_t kMostGrowthFactor = 4;
constexpr int64_t kGrowthAlwaysAllowed = int64_t{1} << 20;
constexpr int64_t kGrowthNeverExceeded = int64_t{1} << 28;

class Merger {
 public:
  Merger(const Model& model, const Lists<Arc>& arcs, const Lists<Load>& loads,
         const Reductions& reductions, Narrowing& narrowing)
      : model_(model),
        arcs_(arcs),
        loads_(loads),
        reductions_(reductions),
        narrowing_(narrowing),
        merged_(model.costs.size()),
        growth_left_(std::clamp(kMostGrowthFactor * link_entries(model), kGrowthAlwaysAllowed,
                                kGrowthNeverExceeded)) {}

  void run() {
    for (const int leader : leaders_in_order()) {
      if (merged_[leader] == 0) pending_.push_back(leader);
      while (!pending_.empty()) {
        const int variable = pending_.back();
        pending_.pop_back();
        for (const Arc& arc : arcs_[variable]) merge_if_it_follows(variable, arc);
      }
    }
  }

 private:
  bool is_leaf(int variable) const { return reductions_.leaves && arcs_[variable].size() == 1; }

  // A variable can only lead those with no more options, and leaves, which therefore wait.
  std::vector<int> leaders_in_order() const {
    std::vector<int> order(merged_.size());
    std::iota(order.begin(), order.end(), 0);
    if (!reductions_.many_to_one && !reductions_.leaves) return order;
    std::ranges::sort(order, {}, [&](int variable) {
      return std::tuple(is_leaf(variable), -count(narrowing_.kept(variable)), variable);
    });
    return order;
  }

  void merge_if_it_follows(int variable, const Arc& arc) {
    if (merged_[arc.neighbour] != 0) return;
    const std::span<const int> own = narrowing_.kept(variable);
    const std::span<const int> theirs = narrowing_.kept(arc.neighbour);
    const bool may_be_forced = own.size() == theirs.size()
                                   ? reductions_.one_to_one
                                   : reductions_.many_to_one && own.size() > theirs.size() &&
                                         theirs.size() > 1;  // which is fixed, at no cost
    const bool follows = (may_be_forced && find_only_partners(arc, own, theirs)) ||
                         (is_leaf(arc.neighbour) && find_best_partners(arc, own, theirs));
    if (!follows) return;
    const int64_t growth = own.size() > theirs.size() ? grown_entries(arc.neighbour, variable) : 0;
    if (growth > growth_left_) return;
    growth_left_ -= growth;
    narrowing_.follow(arc.neighbour, variable, partners_);
    merged_[variable] = merged_[arc.neighbour] = 1;
    pending_.push_back(arc.neighbour);
  }

  // At most. Its neighbours may yet follow other leaders, but those have no more options than this.
  int64_t grown_entries(int follower, int leader) const {
    const int64_t options = count(narrowing_.kept(leader));
    int64_t entries = options * count(loads_[follower]);
    for (const Arc& arc : arcs_[follower]) {
      if (arc.neighbour == leader) continue;
      entries += options * std::max<int64_t>(options, count(narrowing_.kept(arc.neighbour)));
    }
    return entries;
  }

  // Whether each of `own` allows exactly one of `theirs`.
  bool find_only_partners(const Arc& arc, std::span<const int> own, std::span<const int> theirs) {
    partners_.clear();
    for (const int option : own) {
      const size_t before = partners_.size();
      for (const int partner : theirs) {
        if (arc.allows(option, partner)) partners_.push_back(partner);
      }
      if (partners_.size() != before + 1) return false;
    }
    return true;
  }

  // Whether for each of `own` the leaf's cheapest option is also as lean as any that is allowed.
  bool find_best_partners(const Arc& arc, std::span<const int> own, std::span<const int> theirs) {
    partners_.clear();
    for (const int option : own) {
      const int best = std::ranges::min(theirs, {}, [&](int partner) {
        return add_cost(model_.costs[arc.neighbour][partner], arc.at(option, partner));
      });
      for (const Load& load : loads_[arc.neighbour]) {
        const auto is_leaner = [&](int partner) {
          return load.usages[partner] < load.usages[best] && arc.allows(option, partner);
        };
        if (std::ranges::any_of(theirs, is_leaner)) return false;
      }
      partners_.push_back(best);
    }
    return true;
  }

  const Model& model_;
  const Lists<Arc>& arcs_;
  const Lists<Load>& loads_;
  const Reductions& reductions_;
  Narrowing& narrowing_;
  std::vector<uint8_t> merged_;  // by variable: it leads or follows another
  std::vector<int> pending_;     // merged, with neighbours that may follow in turn
  std::vector<int> partners_;    // of the neighbour last found to follow
  int64_t growth_left_;
};

}  // namespace

void merge_followers(const Model& model, const Lists<Arc>& arcs, const Lists<Load>& loads,
                     const Reductions& reductions, Narrowing& narrowing) {
  Merger(model, arcs, loads, reductions, narrowing).run();
}

}  // namespace shardplan::solver
