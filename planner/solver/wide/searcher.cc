#include "planner/solver/wide/searcher.h"

#include <algorithm>
#include <utility>

#include "planner/solver/exact/repair.h"
#include "planner/solver/wide/anchor.h"
#include "planner/solver/wide/anneal.h"

namespace shardplan::solver {
namespace {

// By activity. Dives find the basins, and the others only make the most of them.
constexpr std::array<double, 3> kShareOfWork = {0.7, 0.15, 0.15};

// Dives that are not anchored at home. They seldom win outright, but bring what home lacks.
constexpr double kFreshDiveShare = 0.45;
// The first dive is nearly greedy, and later ones vary.
constexpr Range kDiveNoise{0.03, 0.5};

// A promising dive gets this share of its own work in regions, and then a short, cool annealing,
// at a temperature in gaps.
constexpr double kPolishAfterDive = 0.3;
constexpr Range kFittingTemperature{5e-4, 0.02};
constexpr int kFittingSweeps = 16;
constexpr Range kAnnealingSweeps{8, 40};
// Each crossing thins its region differently, so a second finds more.
constexpr int kCrossings = 2;

// Single changes are tried at so many times the prices.
constexpr Range kFactorToFree{1.5, 10};
constexpr Range kFactorToSpend{0.3, 1};
constexpr Range kFactorForMoves{0.2, 8};

// A turn of polishing lasts so many passes, and one turn in so many starts with a crossing.
constexpr int kPassesPerPolishing = 20;
constexpr int kPolishingsPerCrossing = 4;

// Most branches are only decoded, which is nearly free. One in so many gets a dive, unless the gap
// is below this share of the stake, where decoding does as well.
constexpr int kBranchesPerDive = 4;
constexpr double kLeastGapForDives = 1e-3;

// A first answer can cost many times the least, and says nothing of the scale at which to search.
constexpr double kMostGapByStake = 0.25;

// The least memory over all points, and then the least cost.
Choices leanest_options(const Network& network) {
  Choices choices;
  choices.reserve(network.vertices.size());
  std::vector<std::pair<double, Cost>> bulks;
  for (int variable = 0; variable < network.variables(); ++variable) {
    bulks.clear();
    for (const Cost cost : network.model->costs[variable]) bulks.emplace_back(0, cost);
    for (const Load& load : network.loads[variable]) {
      for (int option = 0; option < count(bulks); ++option) {
        bulks[option].first += static_cast<double>(load.usages[option]) * (load.end - load.begin);
      }
    }
    choices.push_back(static_cast<int>(std::ranges::min_element(bulks) - bulks.begin()));
  }
  return choices;
}

}  // namespace

Searcher::Searcher(const Network& network, Progress& progress, Budget& budget, uint64_t seed)
    : network_(network),
      temperament_(temperament_for(network)),
      progress_(progress),
      budget_(budget),
      random_(seed),
      walk_(network, progress.has_answer() ? progress.choices() : leanest_options(network), budget),
      moves_(network),
      polisher_(walk_, moves_, random_),
      home_(walk_.choices()) {
  progress_.offer(home_);
}

void Searcher::adopt(std::shared_ptr<const Root> root) {
  if (root == root_) return;
  root_ = std::move(root);
  walk_.adopt_prices(root_->dual.tariff, root_->dual.stake);
}

void Searcher::learn_from(const Searcher& other) {
  for (const Move& move : other.moves_.all()) moves_.learn(move);
  if (other.home_fits()) polisher_.remember(other.home_);
}

void Searcher::improve(int64_t until) {
  if (dives_ > 0) catch_up();
  while (budget_.used() < until && !budget_.spent() && !progress_.settled()) {
    const int64_t before = budget_.used();
    const Activity activity = next_activity(until - before);
    if (activity == kDiving) dive_from_root();
    if (activity == kPolishing)
      polish(std::min(kPassesPerPolishing * network_.pass_work, until - before));
    if (activity == kAnnealing) reanneal();
    budget_.spend(network_.variables());
    work_[activity] += budget_.used() - before;
  }
}

// The one that is furthest behind its share. A dive would keep the other searchers waiting, unless
// most of it fits in the work left.
Searcher::Activity Searcher::next_activity(int64_t work_left) const {
  const auto progress_of = [&](Activity activity) {
    return static_cast<double>(work_[activity]) / kShareOfWork[activity];
  };
  const Activity other = std::ranges::min({kPolishing, kAnnealing}, {}, progress_of);
  if (dives_ > 0 && work_left < work_[kDiving] / dives_ / 2) return other;
  return std::ranges::min({kDiving, other}, {}, progress_of);
}

// Moves to the best answer, if another searcher found it, and brings along what it can.
void Searcher::catch_up() {
  if (!progress_.has_answer() || static_cast<double>(progress_.cost()) >= home_cost_) return;
  const Choices old = home_;
  walk_.move_to(progress_.choices());
  make_home();
  moves_.propose_all(walk_, old);
  polisher_.cross(old);
  settle();
}

void Searcher::dive_from_root() {
  const int64_t before = budget_.used();
  Relaxer relaxer(network_, root_->dual);
  budget_.spend(network_.pass_work);
  const bool is_first = dives_++ == 0;
  if (!is_first && random_.fraction() > kFreshDiveShare) anchor(relaxer, *root_, home_, random_);
  const double noise = is_first ? kDiveNoise.from : random_.within(kDiveNoise);
  const Dive found = dive(std::move(relaxer), *root_, noise, random_, budget_);
  take_up(found, budget_.used() - before);
}

void Searcher::explore(Relaxer relaxer) {
  if (++branches_ % kBranchesPerDive != 0 || gap() < kLeastGapForDives * root_->dual.stake) {
    take_up({relaxer.messages().decode(budget_)}, 0);
    return;
  }
  const int64_t before = budget_.used();
  const Dive found = dive(std::move(relaxer), *root_, random_.within(kDiveNoise), random_, budget_);
  take_up(found, budget_.used() - before);
}

// The better of the dive and home becomes home, and takes from the other what it can.
void Searcher::take_up(const Dive& dive, int64_t dive_work) {
  polisher_.remember(dive.choices);
  walk_.move_to(dive.choices);
  polisher_.cross_with_sample();
  for (const Choices& variant : dive.variants) moves_.propose_all(walk_, variant);
  polisher_.try_singles(random_.within(walk_.overfull() ? kFactorToFree : kFactorToSpend));
  bool fits = false;
  if (walk_.priced_cost() < home_cost_ + (temperament_.most_dive_lag * gap())) {
    search_regions(static_cast<int64_t>(kPolishAfterDive * static_cast<double>(dive_work)));
    fits = make_fit();
    if (!fits) repair_if_far_behind(dive_work);
  }
  polisher_.remember(walk_.choices());

  Choices other = home_;
  if (fits && walk_.cost() < home_cost_) {
    make_home();
  } else if (home_fits()) {
    other = walk_.choices();
    walk_.move_to(home_);
  }
  moves_.propose_all(walk_, other);
  for (int crossing = 0; crossing < kCrossings; ++crossing) polisher_.cross(other);
  settle();
}

bool Searcher::make_fit() {
  if (walk_.submit(progress_)) return true;
  moves_.rate(walk_);
  return anneal(walk_, moves_, {gap() * random_.within(kFittingTemperature), kFittingSweeps},
                random_, progress_);
}

// Annealing sees only the watched points, and the moves that it knows. While the best answer is
// still poor, single changes that heed every point do better.
void Searcher::repair_if_far_behind(int64_t work) {
  const auto gap = static_cast<double>(progress_.cost() - progress_.lower_bound());
  if (gap < kMostGapByStake * root_->dual.stake) return;
  Budget part = budget_.part(work);
  progress_.offer(repair(*network_.model, walk_.choices(), part));
  budget_.charge(part);
}

void Searcher::polish(int64_t work) {
  if (random_.one_in(kPolishingsPerCrossing)) polisher_.cross_with_sample();
  polisher_.try_singles(random_.within(kFactorForMoves));
  search_regions(work);
  settle();
}

void Searcher::search_regions(int64_t work) {
  const int64_t end = budget_.used() + work;
  while (budget_.used() < end && !budget_.spent()) polisher_.search_region(*root_);
}

void Searcher::reanneal() {
  moves_.rate(walk_);
  const Annealing annealing{gap() * random_.within(temperament_.annealing_temperature),
                            static_cast<int>(random_.within(kAnnealingSweeps))};
  const bool fits = anneal(walk_, moves_, annealing, random_, progress_);
  const double accepted_lag = temperament_.most_accepted_lag * gap() * random_.fraction();
  Choices other = home_;
  if (fits &&
      walk_.cost() < std::max(home_cost_, static_cast<double>(progress_.cost()) + accepted_lag)) {
    make_home();
  } else if (home_fits()) {
    other = walk_.choices();
    walk_.move_to(home_);
  }
  if (fits) moves_.propose_all(walk_, other);
  settle();
}

// After changes that only saved cost, but may have overfilled a point that was not watched.
void Searcher::settle() {
  if (walk_.choices() == home_ && home_fits()) return;
  if (make_fit() && walk_.cost() <= home_cost_) {
    make_home();
  } else if (home_fits()) {
    walk_.move_to(home_);
  } else {
    home_ = walk_.choices();
  }
}

void Searcher::make_home() {
  home_ = walk_.choices();
  home_cost_ = walk_.cost();
}

double Searcher::gap() const {
  const auto gap = static_cast<double>(progress_.cost() - progress_.lower_bound());
  return std::max(std::min(gap, kMostGapByStake * root_->dual.stake), 1.0);
}

}  // namespace shardplan::solver
