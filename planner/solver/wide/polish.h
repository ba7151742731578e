// Chooses regions around the walk, solves them at varied prices, and proposes what they find.
#pragma once

#include <utility>
#include <vector>

#include "planner/solver/wide/moves.h"
#include "planner/solver/wide/region.h"
#include "planner/solver/wide/root.h"

namespace shardplan::solver {

class Polisher {
 public:
  // All must outlive this.
  Polisher(Walk& walk, Moves& moves, Random& random);

  // Other good choices, which suggest options. A few are kept, most likely the latest.
  void remember(const Choices& sample);

  // Searches one region, chosen at random.
  void search_region(const Root& root);
  // Searches the mixes of the walk's choices, `partner`'s, and a sample's.
  void cross(const Choices& partner);
  void cross_with_sample() { cross(random_.among(samples_)); }
  // Each variable alone takes its best option, with prices times `factor`.
  void try_singles(double factor);

 private:
  std::vector<int> grow(int seed, int size);
  std::vector<double> varied_prices(double factor);
  void rank_rivals(int variable, const Root& root, const PriceSums& price_change);
  void add_best_rivals(int wanted);
  void solve(const std::vector<double>& prices);

  Walk& walk_;
  Moves& moves_;
  Random& random_;
  Region region_;
  std::vector<Choices> samples_;
  std::vector<uint8_t> is_reached_;             // by variable; all zero between regions
  std::vector<std::pair<double, int>> rivals_;  // one variable's other options, with their regrets
};

}  // namespace shardplan::solver
