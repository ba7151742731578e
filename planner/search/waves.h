// Runs a search's pieces side by side, and keeps its account of work.
//
// Pieces share results only when their wave ends, so that pruning does not depend on timing.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "planner/search/effort.h"
#include "planner/search/finalists.h"
#include "planner/search/search.h"

namespace shardplan {

class Waves {
 public:
  // `operators` are those of the folded graph. The options must outlive this.
  Waves(const SearchOptions& options, int operators) : options_(options), operators_(operators) {}

  // Up to `wanted`, and fewer where the pieces' tables of costs are large.
  int width(int wanted) const;

  // Each piece gets its own copy of the finalists, and an equal share of the work that is left.
  // Refusals are returned, since another mesh may suit the pins.
  using Piece = std::function<void(int index, Finalists& finalists, Effort& effort)>;
  std::vector<std::string> run(int size, const Piece& piece);

  int64_t spent() const { return spent_; }

  // It is then time to turn bounds into plans.
  bool is_late() const { return spent_ >= options_.work_limit / 3; }
  bool is_spent() const { return spent_ >= options_.work_limit; }

  // Whether anything was left out for lack of work.
  bool cut_short() const { return cut_short_; }
  void note_cut_short() { cut_short_ = true; }

  const SearchOptions& options() const { return options_; }
  const Finalists& finalists() const { return finalists_; }

 private:
  const SearchOptions& options_;
  int operators_;
  Finalists finalists_;
  int64_t spent_ = 0;
  bool cut_short_ = false;
};

}  // namespace shardplan
