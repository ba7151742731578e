// The order in which variables are eliminated, and the tables that this takes. No cost is read.
//
// Eliminating a variable adds up the tables that mention it and keeps, for each cell (each joint
// choice of the other variables there), the least sum over its options: a new table, its message.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "planner/solver/model.h"

namespace shardplan::solver {

// A stretch of a shared vector.
struct Slice {
  int first = 0;
  int size = 0;

  template <typename Vector>
  auto of(Vector& items) const {
    return std::span(items).subspan(first, size);
  }
};

struct Bucket {
  Slice inputs;     // of BucketTree::inputs
  int message = 0;  // a table
};

// Tables are numbered: each variable's own costs, then the links, then the messages.
struct BucketTree {
  std::vector<int> order;       // variables, the first eliminated first
  std::vector<Bucket> buckets;  // by variable
  std::vector<int> inputs;      // tables
  std::vector<Slice> scopes;    // by table, of `scope_variables`; the first eliminated first
  std::vector<int> scope_variables;
  int64_t work = 0;  // the entries visited in eliminating every variable once

  std::span<const int> scope(int table) const { return scopes[table].of(scope_variables); }
};

// Nothing if a bucket's cells times its variable's options would exceed `table_limit`, or if one
// elimination would exceed `most_work`.
std::optional<BucketTree> plan_buckets(const Model& model, int64_t table_limit, int64_t most_work);

}  // namespace shardplan::solver
