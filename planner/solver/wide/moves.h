// A library of ways to trade cost for memory. A move is a connected set of changes that some search
// once proposed; it stays useful as the choices around it change, and can be taken in either
// direction.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "planner/solver/wide/walk.h"

namespace shardplan::solver {

struct Move {
  std::vector<Change> there;
  std::vector<Change> back;
  uint64_t key = 0;  // the same for both directions
  int size = 0;      // the tables and loads that it touches
  Effect effect;     // as last foreseen
  // When last rated:
  double regret = 0;  // what it adds to the priced cost
  double heft = 0;    // the worth of the memory that it moves, in or out

  // The direction that would change `choices`.
  std::span<const Change> from(const Choices& choices) const {
    return choices[there.front().variable] == there.front().option ? back : there;
  }
};

class Moves {
 public:
  explicit Moves(const Network& network);

  // Splits the changes into connected pieces. Takes each that saves cost and overfills nothing,
  // and remembers each that moves memory.
  void propose(Walk& walk, std::span<const Change> changes);
  // The same for all that differs in `other`.
  void propose_all(Walk& walk, const Choices& other);

  void learn(const Move& move);
  // Rates every move against the walk, and forgets the worst if there are too many.
  void rate(Walk& walk);

  std::vector<Move>& all() { return moves_; }
  const std::vector<Move>& all() const { return moves_; }

 private:
  void try_piece(Walk& walk);

  size_t capacity_;
  std::vector<Move> moves_;
  std::unordered_set<uint64_t> keys_;
  std::vector<int> wanted_;  // by variable: an option not yet in a piece, or negative
  Move piece_;               // being tried
};

}  // namespace shardplan::solver
