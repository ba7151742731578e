// Branch and bound. Prices treat a large usage as if it could be taken in part, so the relaxation's
// bound is weak where a few variables decide much of the memory. Splitting their options lifts it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "planner/solver/progress.h"
#include "planner/solver/wide/root.h"

namespace shardplan::solver {

// The choices that avoid some options.
struct Branch {
  std::vector<Ban> bans;
  Cost bound = 0;
  std::shared_ptr<const Dual> start;  // its parent's, or null for the root's
};

// Branches that together hold all choices.
class Tree {
 public:
  Tree() = default;
  explicit Tree(Cost root_bound) : open_{{.bound = root_bound}} {}

  bool has_open_branch() const { return !open_.empty(); }
  // No choices in this tree cost less, but for those that it has offered.
  Cost bound() const;

  // Relaxes the open branch with the lowest bound, and closes or splits it. After a split, returns
  // the relaxer as it settled there.
  std::optional<Relaxer> grow(const Network& network, const Root& root, Progress& progress,
                              Budget& budget);

  // Shares the branches out evenly, the most promising first.
  friend void deal_branches(std::span<Tree* const> trees, const Network& network);

 private:
  void add(Branch branch);

  std::vector<Branch> open_;  // a heap, the lowest bound on top
  Cost closed_bound_ = kForbidden;
};

void deal_branches(std::span<Tree* const> trees, const Network& network);

}  // namespace shardplan::solver
