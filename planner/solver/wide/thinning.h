// Makes a graph narrow enough to eliminate, by choosing variables to hold at one option.
#pragma once

#include <cstdint>
#include <queue>
#include <span>
#include <utility>
#include <vector>

#include "planner/solver/budget.h"
#include "planner/solver/wide/random.h"

namespace shardplan::solver {

// Rehearses an elimination, smallest table first. Where that table would be too large, it holds one
// of the variables in it, most likely the busiest. It keeps its storage from one graph to the next.
class Thinner {
 public:
  void start(int variables);
  // Each variable is added once, in order, and then its neighbours, which may repeat.
  void add_variable(int options);
  void add_neighbour(int neighbour);

  // The variables to hold. Only a table over a single link may then exceed `table_limit`.
  std::vector<int> thin(int64_t table_limit, Random& random, Budget& budget);

 private:
  struct Variable {
    int bits = 0;        // the logarithm of its options, in fixed point
    int table_bits = 0;  // the same for it and its neighbours together
    int mark = 0;
    bool is_gone = false;
    std::vector<int> neighbours;
  };

  int busy_neighbour(int variable, Random& random) const;
  void join(int variable, std::span<const int> others);
  void remove(int variable, bool joins_neighbours);

  std::vector<Variable> variables_;
  int added_ = 0;
  int marks_ = 0;
  int64_t work_ = 0;
  std::priority_queue<std::pair<int, int>> smallest_;  // negated table_bits, and the variable
};

}  // namespace shardplan::solver
