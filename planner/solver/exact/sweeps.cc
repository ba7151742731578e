#include "planner/solver/exact/sweeps.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "planner/solver/exact/frontier.h"

namespace shardplan::solver {
namespace {

// Each sweep is this many times as wide as the last, so the last takes most of the work.
constexpr int64_t kFirstWidth = 4;
constexpr int64_t kWidthGrowth = 4;

// The most 64-bit words for one step's states, and for a sweep's way back: 128 MiB each.
constexpr int64_t kMostSweepWords = int64_t{1} << 24;

// Sorting and sifting a state takes about as long as visiting this many table entries.
constexpr int kWorkPerState = 64;

// Odd, with well mixed bits: 2^64 over the golden ratio.
constexpr uint64_t kDigestMultiplier = 0x9e3779b97f4a7c15;

struct Decision {
  int previous = -1;  // in the trail
  int option = 0;
};

// A partial assignment. Its row holds a priced total per relaxation, counting the undecided
// variables at their messages; the room left at each point; and the frontier's options by slot.
struct State {
  uint64_t digest = 0;  // of the frontier, so that sorting brings equal ones together
  Cost cost = 0;        // the total with free memory
  Cost bound = 0;
  int row = 0;  // where it begins
  Decision decision;
};

struct Layer {
  std::vector<State> states;
  std::vector<int64_t> rows;
};

class Sweeper {
 public:
  Sweeper(const Elimination& elimination, std::span<const Relaxation> relaxations,
          Progress& progress, Budget& budget)
      : elimination_(elimination),
        model_(elimination.model()),
        relaxations_(relaxations),
        progress_(progress),
        budget_(budget),
        frontier_(plan_frontier(elimination)),
        loads_(loads_by_variable(model_)),
        first_room_(count(relaxations)),
        first_slot_(first_room_ + model_.points()),
        row_size_(first_slot_ + frontier_.slots),
        totals_(relaxations.size()) {
    for (int index = 0; index < count(relaxations); ++index) strongest_first_.push_back(index);
    std::ranges::sort(strongest_first_, {},
                      [&](int index) { return std::pair(-relaxations[index].bound(), index); });
  }

  // False if the budget or the memory ran out.
  bool sweep(int64_t width) {
    start();
    for (const int variable : frontier_.order) {
      children_.states.clear();
      children_.rows.clear();
      for (const State& parent : parents_.states) {
        if (budget_.spent() || out_of_memory()) return false;
        branch(parent, variable);
      }
      drop_dominated();
      keep_most_promising(width);
      std::swap(parents_, children_);
    }
    if (!parents_.states.empty()) {
      progress_.offer(trace_back(std::ranges::min(parents_.states, {}, &State::cost)));
    }
    progress_.raise_bound(std::min(least_dropped_, progress_.cost()));
    return true;
  }

 private:
  bool out_of_memory() const {
    return std::max(count(children_.rows), count(trail_)) > kMostSweepWords;
  }

  void start() {
    trail_.clear();
    least_dropped_ = kForbidden;
    parents_ = {.states = {State{.cost = relaxations_.front().total}}};
    for (const Relaxation& relaxation : relaxations_) parents_.rows.push_back(relaxation.total);
    parents_.rows.insert(parents_.rows.end(), model_.rooms.begin(), model_.rooms.end());
    parents_.rows.resize(row_size_);
  }

  void branch(const State& parent, int variable) {
    const std::span<const int64_t> row = std::span(parents_.rows).subspan(parent.row, row_size_);
    const auto option_of = [&](int other) { return row[first_slot_ + frontier_.slot_of[other]]; };
    const Elimination::Cell cell = elimination_.cell(variable, option_of);
    trail_.push_back(parent.decision);
    work_ = 0;
    for (int option = 0; option < model_.options(variable); ++option) {
      const Cost bound = bound_option(row, cell, option);
      if (bound < progress_.cutoff()) {
        add_child(row, variable, option, bound);
      } else {
        least_dropped_ = std::min(least_dropped_, bound);
      }
    }
    budget_.spend(work_);
  }

  // Replaces the cell's message by what the option really adds, into totals_. Returns the
  // highest bound, or the first to reach the cutoff.
  Cost bound_option(std::span<const int64_t> row, const Elimination::Cell& cell, int option) {
    Cost bound = 0;
    for (const int index : strongest_first_) {
      const Relaxation& relaxation = relaxations_[index];
      int64_t added = 0;
      for (const int32_t start : cell.rows) {
        added = add_priced(added, relaxation.entries[start + option]);
      }
      work_ += count(cell.rows) + 1;
      totals_[index] = add_priced(row[index] - relaxation.entries[cell.message], added);
      bound = std::max(bound, relaxation.prices.bound(totals_[index]));
      if (bound >= progress_.cutoff()) break;
    }
    return bound;
  }

  // False if some point has too little room.
  bool take_room(std::span<int64_t> row, int variable, int option) const {
    for (const Load& load : loads_[variable]) {
      for (int64_t& left : row.subspan(first_room_ + load.begin, load.end - load.begin)) {
        left -= load.usages[option];
        if (left < 0) return false;
      }
    }
    return true;
  }

  void add_child(std::span<const int64_t> parent_row, int variable, int option, Cost bound) {
    work_ += kWorkPerState + row_size_;
    const int first = count(children_.rows);
    children_.rows.insert(children_.rows.end(), parent_row.begin(), parent_row.end());
    const std::span<int64_t> row = std::span(children_.rows).subspan(first);
    if (!take_room(row, variable, option)) {
      children_.rows.resize(first);
      return;
    }
    std::ranges::copy(totals_, row.begin());
    const std::span<int64_t> slots = row.subspan(first_slot_);
    slots[frontier_.slot_of[variable]] = option;
    for (const int other : frontier_.leaving[variable]) slots[frontier_.slot_of[other]] = 0;
    uint64_t digest = 0;
    for (const int64_t slot : slots) digest = (digest + slot) * kDigestMultiplier;
    children_.states.push_back(
        {digest, totals_.front(), bound, first, {count(trail_) - 1, option}});
  }

  bool leaves_no_less(const State& rival, const State& state) const {
    const int64_t* theirs = &children_.rows[rival.row];
    const int64_t* own = &children_.rows[state.row];
    return rival.digest == state.digest &&
           std::equal(theirs + first_room_, theirs + first_slot_, own + first_room_,
                      std::greater_equal{}) &&
           std::equal(theirs + first_slot_, theirs + row_size_, own + first_slot_);
  }

  // By rising cost, each state meets only the last one kept. With one point that is the emptiest so
  // far, and exactly the Pareto front remains.
  void drop_dominated() {
    std::vector<State>& states = children_.states;
    std::ranges::sort(states, {}, [](const State& state) {
      return std::tie(state.digest, state.cost, state.bound, state.row);
    });
    int kept = 0;
    for (const State& state : states) {
      if (kept == 0 || !leaves_no_less(states[kept - 1], state)) states[kept++] = state;
    }
    states.resize(kept);
  }

  void keep_most_promising(int64_t width) {
    std::vector<State>& states = children_.states;
    if (count(states) <= width) return;
    std::ranges::sort(states, {},
                      [](const State& state) { return std::tie(state.bound, state.row); });
    least_dropped_ = std::min(least_dropped_, states[width].bound);
    states.resize(width);
  }

  Choices trace_back(const State& state) const {
    Choices choices(frontier_.order.size());
    Decision decision = state.decision;
    for (int step = count(choices) - 1; step >= 0; --step) {
      choices[frontier_.order[step]] = decision.option;
      decision = trail_[decision.previous];
    }
    return choices;
  }

  const Elimination& elimination_;
  const Model& model_;
  std::span<const Relaxation> relaxations_;
  Progress& progress_;
  Budget& budget_;
  Frontier frontier_;
  Lists<Load> loads_;
  std::vector<int> strongest_first_;  // relaxations
  int first_room_;                    // in a row
  int first_slot_;
  int row_size_;

  Layer parents_;
  Layer children_;
  std::vector<Decision> trail_;
  Cost least_dropped_ = kForbidden;  // of the bounds of states that nothing kept stands in for

  // Of the state being branched on.
  std::vector<int64_t> totals_;
  int64_t work_ = 0;
};

}  // namespace

void sweep_until_proven(const Elimination& elimination, std::span<const Relaxation> relaxations,
                        Progress& progress, Budget& budget) {
  Sweeper sweeper(elimination, relaxations, progress, budget);
  for (int64_t width = kFirstWidth; !progress.settled(); width *= kWidthGrowth) {
    if (!sweeper.sweep(width)) return;
  }
}

}  // namespace shardplan::solver
