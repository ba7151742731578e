// Variable elimination under memory prices. What does not depend on the prices is worked out once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/solver/budget.h"
#include "planner/solver/exact/buckets.h"
#include "planner/solver/kernels/min_plus.h"
#include "planner/solver/model.h"
#include "planner/solver/prices.h"

namespace shardplan::solver {

// The result of eliminating every variable at one set of prices.
struct Relaxation {
  Prices prices;
  std::vector<int64_t> entries;  // every table, messages included
  int64_t total = 0;             // the least priced total
  Choices choices;               // reach that total

  Cost bound() const { return prices.bound(total); }
};

// In every table the variable eliminated first varies fastest. So in the bucket that consumes it,
// each cell reads one contiguous row of it, with an entry per option.
class Elimination {
 public:
  // `model` must outlive this, and have no cost above kForbidden and no link from a variable to
  // itself.
  Elimination(const Model& model, BucketTree tree);

  Relaxation relax(Prices prices, Budget& budget) const;

  const Model& model() const { return *model_; }
  const BucketTree& tree() const { return tree_; }
  // The variables on which the best option of `variable` depends, all eliminated after it.
  std::span<const int> prerequisites(int variable) const {
    return tree_.scope(tree_.buckets[variable].message);
  }

  // Where one cell of a bucket lies in Relaxation::entries.
  struct Cell {
    int message = 0;
    std::span<const int32_t> rows;
  };

  // The cell of the variable's bucket in which each prerequisite v takes option_of(v).
  template <typename OptionOf>
  Cell cell(int variable, const OptionOf& option_of) const {
    const Bucket& bucket = tree_.buckets[variable];
    size_t index = 0;
    size_t stride = 1;
    for (const int other : prerequisites(variable)) {
      index += stride * option_of(other);
      stride *= model_->options(other);
    }
    const size_t rows = bucket.inputs.size;
    return {table_starts_[bucket.message] + static_cast<int>(index),
            {first_row_of(bucket) + (index * rows), rows}};
  }

 private:
  int table_size(int table) const { return table_starts_[table + 1] - table_starts_[table]; }
  const int32_t* first_row_of(const Bucket& bucket) const {
    return &row_starts_[first_rows_[bucket.message]];
  }
  int stride_in(int table, int variable) const;
  void locate_rows(const Bucket& bucket);
  std::vector<int64_t> priced_tables(const Prices& prices) const;
  Choices cheapest_choices(std::span<const int64_t> entries) const;

  const Model* model_;
  BucketTree tree_;
  std::vector<int32_t> table_starts_;  // by table, and one past the last; into the entries
  std::vector<int32_t> row_starts_;    // by bucket, cell and input; into the entries
  std::vector<size_t> first_rows_;     // by message; into row_starts_
};

}  // namespace shardplan::solver
