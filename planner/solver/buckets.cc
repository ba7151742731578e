#include "planner/solver/buckets.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

namespace shardplan::solver {
namespace {

// The work of one elimination may be a share of the budget: a small one if prices must be searched
// for. The lower limit keeps small problems exact on any budget; the upper one bounds memory.
constexpr int kBudgetShareWithMemory = 10;
constexpr int kBudgetShareWithoutMemory = 3;
constexpr int64_t kWorkAlwaysAllowed = int64_t{1} << 24;
constexpr int64_t kWorkNeverExceeded = int64_t{1} << 26;

// By how much the largest bucket shrinks each time that the buckets come to more than that.
constexpr int kTableLimitStep = 4;

// Sizes saturate here: far above any table built, and a product with an option count still fits.
constexpr int64_t kHugeTable = int64_t{1} << 31;

// No step looks at more of a variable's tables than this, which keeps hubs from taking quadratic
// time. A variable with more waits until its neighbours have gone.
constexpr int kMostTablesScanned = 64;

// Greedy: always eliminates the variable with the smallest message, the lowest on a tie.
class BucketPlanner {
 public:
  BucketPlanner(const Model& model, int64_t table_limit)
      : model_(model), table_limit_(table_limit), variables_(model.costs.size()) {
    const size_t tables = (2 * model.costs.size()) + model.links.size();
    tree_.order.reserve(model.costs.size());
    tree_.buckets.reserve(model.costs.size());
    tree_.buckets_of.resize(model.costs.size());
    tree_.inputs.reserve(tables);
    tree_.scopes.reserve(tables);
    tree_.scope_variables.reserve(2 * tables);
    mentions_.reserve(2 * tables);
    consumed_.reserve(tables);
    for (int variable = 0; variable < model.variables(); ++variable) add_table({{variable}});
    for (const Link& link : model.links) add_table({{link.from, link.to}});
  }

  // The size of the largest bucket so far: cells times options.
  int64_t largest_bucket() const { return largest_bucket_; }

  // Nothing if the work would exceed `most_work`. Call once.
  std::optional<BucketTree> run(int64_t most_work) {
    queue_.reserve(2 * variables_.size());
    for (int variable = 0; variable < model_.variables(); ++variable) requeue(variable);
    while (count(tree_.order) < model_.variables()) {
      std::ranges::pop_heap(queue_, std::greater{});
      const auto [size, variable] = queue_.back();
      queue_.pop_back();
      if (variables_[variable].position >= 0 || variables_[variable].message_size != size) continue;
      eliminate(variable);
      if (tree_.work > most_work) return std::nullopt;
    }
    for (const Slice& scope : tree_.scopes) {
      if (scope.size < 2) continue;
      std::ranges::sort(scope.of(tree_.scope_variables), {},
                        [&](int variable) { return variables_[variable].position; });
    }
    return std::move(tree_);
  }

 private:
  static constexpr int kEnd = -1;

  // An item of a linked list of the tables that mention a variable.
  struct Mention {
    int table = 0;
    int next = kEnd;
  };

  struct Variable {
    int own_tables = kEnd;     // those that mention no other variable
    int shared_tables = kEnd;  // may still list consumed ones
    int degree = 0;            // how many of those are not consumed
    int position = -1;         // in the order, once eliminated
    int64_t message_size = -1;
    int64_t mark = 0;  // equals mark_ while the variable is in the scope being gathered
  };

  int add_table(std::span<const int> scope) {
    const int table = count(tree_.scopes);
    tree_.scopes.push_back({count(tree_.scope_variables), count(scope)});
    consumed_.push_back(0);
    const bool shared = scope.size() > 1;
    for (const int member : scope) {
      Variable& variable = variables_[member];
      int& head = shared ? variable.shared_tables : variable.own_tables;
      mentions_.push_back({table, std::exchange(head, count(mentions_))});
      variable.degree += shared ? 1 : 0;
      tree_.scope_variables.push_back(member);
    }
    return table;
  }

  // Visits the tables of a list that are not consumed, and unlinks the others.
  template <typename Visit>
  void for_each_table(int& head, const Visit& visit) {
    for (int* at = &head; *at != kEnd;) {
      Mention& mention = mentions_[*at];
      if (consumed_[mention.table] != 0) {
        *at = mention.next;
      } else {
        visit(mention.table);
        at = &mention.next;
      }
    }
  }

  int64_t times_options(int64_t size, int variable) const {
    return std::min(size * model_.options(variable), kHugeTable);
  }

  void requeue(int variable) {
    Variable& state = variables_[variable];
    int64_t size = kHugeTable + state.degree;
    if (state.degree <= kMostTablesScanned) {
      size = 1;
      state.mark = ++mark_;
      for_each_table(state.shared_tables, [&](int table) {
        for (const int other : tree_.scope(table)) {
          if (std::exchange(variables_[other].mark, mark_) != mark_)
            size = times_options(size, other);
        }
      });
    }
    if (std::exchange(state.message_size, size) == size) return;
    queue_.emplace_back(size, variable);
    std::ranges::push_heap(queue_, std::greater{});
  }

  void eliminate(int variable) {
    variables_[variable].position = count(tree_.order);
    tree_.order.push_back(variable);
    int next_input = count(tree_.inputs);
    const auto consume = [&](int table) {
      tree_.inputs.push_back(table);
      consumed_[table] = 1;
      for (const int member : tree_.scope(table)) --variables_[member].degree;
    };
    for_each_table(variables_[variable].own_tables, consume);
    for_each_table(variables_[variable].shared_tables, consume);

    Slice& buckets = tree_.buckets_of[variable];
    buckets.first = count(tree_.buckets);
    for (; next_input < count(tree_.inputs); ++buckets.size) {
      next_input += add_bucket(variable, next_input);
    }
    for (const Bucket& bucket : buckets.of(tree_.buckets)) {
      for (const int neighbour : tree_.scope(bucket.message)) requeue(neighbour);
    }
  }

  // Makes a bucket of the inputs from `first` on that fit together, and says how many did.
  int add_bucket(int variable, int first) {
    variables_[variable].mark = ++mark_;
    scope_.clear();
    int64_t size = model_.options(variable);
    int end = first;
    for (int at = first; at < std::min(count(tree_.inputs), end + kMostTablesScanned); ++at) {
      const std::span<const int> scope = tree_.scope(tree_.inputs[at]);
      int64_t grown = size;
      for (const int other : scope) {
        if (variables_[other].mark != mark_) grown = times_options(grown, other);
      }
      if (!scope_.empty() && grown > std::max(size, table_limit_)) continue;
      for (const int other : scope) {
        if (std::exchange(variables_[other].mark, mark_) != mark_) scope_.push_back(other);
      }
      size = grown;
      std::swap(tree_.inputs[at], tree_.inputs[end++]);
    }
    tree_.buckets.push_back({variable, {first, end - first}, add_table(scope_)});
    largest_bucket_ = std::max(largest_bucket_, size);
    tree_.work += size * (end - first);
    return end - first;
  }

  const Model& model_;
  int64_t table_limit_;
  BucketTree tree_;
  std::vector<Variable> variables_;
  std::vector<Mention> mentions_;
  std::vector<uint8_t> consumed_;               // by table
  std::vector<std::pair<int64_t, int>> queue_;  // message size and variable; some are out of date
  std::vector<int> scope_;                      // of the message being gathered
  int64_t mark_ = 0;
  int64_t largest_bucket_ = 0;
};

}  // namespace

BucketTree plan_buckets(const Model& model, int64_t table_limit, Budget& budget) {
  const int share = model.points() > 0 ? kBudgetShareWithMemory : kBudgetShareWithoutMemory;
  const int64_t most_work =
      std::clamp(budget.left() / share, kWorkAlwaysAllowed, kWorkNeverExceeded);
  for (int64_t limit = std::min(table_limit, most_work);;) {
    budget.spend(model.variables() + count(model.links));
    BucketPlanner planner(model, limit);
    // With no room to join tables the work is as low as it gets, so that plan stands.
    if (auto tree = planner.run(limit > 1 ? most_work : INT64_MAX)) return *std::move(tree);
    limit = std::min(limit, planner.largest_bucket()) / kTableLimitStep;
  }
}

}  // namespace shardplan::solver
