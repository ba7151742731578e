// Variable elimination under memory prices. What does not depend on the prices is worked out once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/solver/buckets.h"
#include "planner/solver/kernels/min_plus.h"
#include "planner/solver/model.h"
#include "planner/solver/prices.h"
#include "planner/solver/progress.h"

namespace shardplan::solver {

// The result of eliminating every variable at one set of prices.
struct Relaxation {
  Prices prices;
  std::vector<int64_t> entries;  // every table, messages included
  int64_t total = 0;             // no priced total is less; exact unless a bucket was split
  Choices choices;               // reach that total, unless a bucket was split

  Cost bound() const { return prices.bound(total); }
};

// In every table the variable eliminated first varies fastest. So in the bucket that consumes it,
// each cell reads one contiguous row of it, with an entry per option.
class Elimination {
 public:
  // `model` must come from narrow(), and outlive this.
  Elimination(const Model& model, BucketTree tree);

  Relaxation relax(Prices prices, Budget& budget) const;

  const Model& model() const { return *model_; }
  const BucketTree& tree() const { return tree_; }
  std::span<const Bucket> buckets_of(int variable) const {
    return tree_.buckets_of[variable].of(tree_.buckets);
  }

  // Where one cell of a bucket lies in Relaxation::entries.
  struct Cell {
    int message = 0;
    std::span<const int32_t> rows;
  };

  // The cell in which each variable v of the message's scope takes option_of(v).
  template <typename OptionOf>
  Cell cell(const Bucket& bucket, const OptionOf& option_of) const {
    size_t index = 0;
    size_t stride = 1;
    for (const int variable : tree_.scope(bucket.message)) {
      index += stride * option_of(variable);
      stride *= model_->options(variable);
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
