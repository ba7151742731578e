// One line of search for better answers. It runs on one thread and shares nothing that changes.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>

#include "planner/solver/wide/dive.h"
#include "planner/solver/wide/polish.h"
#include "planner/solver/wide/temperament.h"

namespace shardplan::solver {

// Between its steps the walk is at home: the choices that this searcher is improving.
class Searcher {
 public:
  // Starts from the best answer, or else offers the leanest choices. The network, the progress and
  // the budget must outlive this.
  Searcher(const Network& network, Progress& progress, Budget& budget, uint64_t seed);
  Searcher(const Searcher&) = delete;
  Searcher& operator=(const Searcher&) = delete;

  // Must come before any search.
  void adopt(std::shared_ptr<const Root> root);
  void learn_from(const Searcher& other);

  // Dives, polishes and anneals until the budget has `until` used.
  void improve(int64_t until);
  // Looks for answers where a branch has settled.
  void explore(Relaxer relaxer);

 private:
  enum Activity : uint8_t { kDiving, kPolishing, kAnnealing };

  Activity next_activity(int64_t work_left) const;
  void catch_up();
  void dive_from_root();
  void take_up(const Dive& dive, int64_t dive_work);
  bool make_fit();
  void repair_if_far_behind(int64_t work);
  void polish(int64_t work);
  void search_regions(int64_t work);
  void reanneal();
  void settle();
  void make_home();
  bool home_fits() const { return home_cost_ < HUGE_VAL; }
  double gap() const;

  const Network& network_;
  const Temperament& temperament_;
  Progress& progress_;
  Budget& budget_;
  Random random_;
  Walk walk_;
  Moves moves_;
  Polisher polisher_;
  std::shared_ptr<const Root> root_;
  Choices home_;
  double home_cost_ = HUGE_VAL;
  std::array<int64_t, 3> work_{};  // by activity
  int dives_ = 0;
  int branches_ = 0;
};

}  // namespace shardplan::solver
