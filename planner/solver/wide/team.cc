#include "planner/solver/wide/team.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "base/parallel.h"
#include "planner/solver/wide/branch.h"
#include "planner/solver/wide/searcher.h"

namespace shardplan::solver {
namespace {

// The last lane relaxes the root twice: at the start, and at length once there are good answers.
// Meanwhile the others start from a rough root of their own, for a fair answer soon.
constexpr Cooling kRoughCooling{24, {0.3, 0.005}, {0.7, 0.2}, 0.8};
constexpr Cooling kFirstCooling{80, {0.3, 0.002}, {0.7, 0.05}, 0.9};
constexpr Cooling kDeepCooling{400, {0.1, 0.001}, {0.3, 0.02}, 0.95};
constexpr int kDeepRound = 1;

// A cooling is shortened to leave most of a small budget to the search.
constexpr int kBudgetsPerCooling = 3;
constexpr int kLeastCoolingSteps = 4;

// A round lasts about two dives. A small model's rounds grow with the work done, up to some tens of
// milliseconds, so that the threads seldom wait.
constexpr int kStepsPerRound = 100;
constexpr int kRoundsPerWorkDone = 16;
constexpr int64_t kLongRound = 30'000'000;

// Laying out the network takes as long as so many passes.
constexpr int kPassesPerLayout = 10;

// What one thread works on during a round.
struct Lane {
  Lane(const Network& network, Progress first_progress, Budget first_budget, uint64_t seed)
      : progress(std::move(first_progress)),
        budget(std::move(first_budget)),
        searcher(network, progress, budget, seed) {}

  Progress progress;
  Budget budget;
  Searcher searcher;
  std::shared_ptr<const Root> root;
  Tree tree;
};

// Lanes meet only between rounds, whose length is set in work. So the answer does not depend on how
// many threads there are, or on which is faster.
class Team {
 public:
  Team(const Model& model, const Options& options, Progress& progress, Budget& budget)
      : network_(model),
        threads_(options.threads),
        progress_(progress),
        budget_(budget),
        step_work_((2 * network_.pass_work) + (kWorkPerLookup * count(model.loads))) {
    budget.spend(kPassesPerLayout * network_.pass_work);
    for (int index = 0; index < options.searches; ++index) {
      const Lane& lane =
          lanes_.emplace_back(network_, progress, budget.part(0), mix(mix(0, options.seed), index));
      if (lane.progress.has_answer()) progress.offer(lane.progress.choices());
    }
  }

  void run_round() {
    for (Lane& lane : lanes_) lane.budget = budget_.part((budget_.left() / count(lanes_)) + 1);
    const bool relaxes_root = round_ == 0 || round_ == kDeepRound;
    const Cooling cooling = affordable(round_ == 0 ? kFirstCooling : kDeepCooling);
    const int64_t length =
        relaxes_root ? cooling.steps * step_work_
                     : std::max(kStepsPerRound * step_work_,
                                std::min(budget_.used() / kRoundsPerWorkDone, kLongRound));
    parallel_for(count(lanes_), threads_, [&](int index) {
      Lane& lane = lanes_[index];
      if (relaxes_root && &lane == &lanes_.back()) {
        relax(lane, cooling);
        return;
      }
      if (!lane.root) relax(lane, affordable(kRoughCooling));
      branch(lane, static_cast<int64_t>(temperament_for(network_).branching_share *
                                        static_cast<double>(length)));
      lane.searcher.improve(length);
    });
    gather();
    share();
    ++round_;
  }

 private:
  Cooling affordable(Cooling cooling) const {
    const int64_t steps = budget_.left() / (kBudgetsPerCooling * step_work_ * count(lanes_));
    cooling.steps = static_cast<int>(std::clamp<int64_t>(steps, kLeastCoolingSteps, cooling.steps));
    return cooling;
  }

  void relax(Lane& lane, const Cooling& cooling) const {
    Dual start = lane.root ? lane.root->dual : Dual{empty_tariff(network_)};
    lane.root =
        std::make_shared<const Root>(relax_root(network_, std::move(start), cooling, lane.budget));
    lane.progress.raise_bound(lane.root->bound);
    lane.searcher.adopt(lane.root);
  }

  void branch(Lane& lane, int64_t until) const {
    while (lane.tree.has_open_branch() && lane.budget.used() < until && !lane.budget.spent()) {
      std::optional<Relaxer> settled =
          lane.tree.grow(network_, *lane.root, lane.progress, lane.budget);
      if (settled) lane.searcher.explore(*std::move(settled));
    }
  }

  void gather() {
    Cost tree_bound = kForbidden;
    for (const Lane& lane : lanes_) {
      budget_.charge(lane.budget);
      if (lane.progress.has_answer()) progress_.offer(lane.progress.choices());
      progress_.raise_bound(lane.root->bound);
      tree_bound = std::min(tree_bound, lane.tree.bound());
    }
    if (round_ > kDeepRound) progress_.raise_bound(tree_bound);
    if (round_ == kDeepRound) lanes_.front().tree = Tree(progress_.lower_bound());
  }

  void share() {
    const std::shared_ptr<const Root> root =
        std::ranges::max_element(lanes_, {}, [](const Lane& lane) {
          return lane.root->bound;
        })->root;
    std::vector<Tree*> trees;
    trees.reserve(lanes_.size());
    for (Lane& lane : lanes_) {
      lane.progress = progress_;
      lane.root = root;
      lane.searcher.adopt(root);
      for (const Lane& other : lanes_) {
        if (&other != &lane) lane.searcher.learn_from(other.searcher);
      }
      trees.push_back(&lane.tree);
    }
    deal_branches(trees, network_);
  }

  const Network network_;
  int threads_;
  Progress& progress_;
  Budget& budget_;
  int64_t step_work_;  // of messages and prices, once
  std::deque<Lane> lanes_;
  int round_ = 0;
};

}  // namespace

void search_widely(const Model& model, const Options& options,
                   const std::function<bool()>& is_patient, Progress& progress, Budget& budget) {
  if (model.variables() == 0) {
    progress.offer({});
    progress.raise_bound(kForbidden);
    return;
  }
  Team team(model, options, progress, budget);
  while (!progress.settled() && !budget.spent() && (progress.has_answer() || is_patient())) {
    team.run_round();
  }
}

}  // namespace shardplan::solver
