#include "planner/solver/exact/buckets.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

namespace shardplan::solver {
namespace {

// Sizes saturate here: far above any table built, and a product with an option count still fits.
constexpr int64_t kHugeTable = int64_t{1} << 31;

// A variable with more tables than this waits until its neighbours have gone, and is not looked at
// meanwhile, which keeps hubs from taking quadratic time.
constexpr int kMostTablesScanned = 64;

// Greedy: always eliminates the variable with the smallest message, the lowest on a tie.
class BucketPlanner {
 public:
  BucketPlanner(const Model& model, int64_t table_limit)
      : model_(model), table_limit_(table_limit), variables_(model.costs.size()) {
    const size_t tables = (2 * model.costs.size()) + model.links.size();
    tree_.order.reserve(model.costs.size());
    tree_.buckets.resize(model.costs.size());
    tree_.inputs.reserve(tables);
    tree_.scopes.reserve(tables);
    tree_.scope_variables.reserve(2 * tables);
    mentions_.reserve(2 * tables);
    consumed_.reserve(tables);
    for (int variable = 0; variable < model.variables(); ++variable) add_table({{variable}});
    for (const Link& link : model.links) add_table({{link.from, link.to}});
  }

  // Call once.
  std::optional<BucketTree> run(int64_t most_work) {
    queue_.reserve(2 * variables_.size());
    for (int variable = 0; variable < model_.variables(); ++variable) requeue(variable);
    while (count(tree_.order) < model_.variables()) {
      std::ranges::pop_heap(queue_, std::greater{});
      const auto [size, variable] = queue_.back();
      queue_.pop_back();
      if (variables_[variable].position >= 0 || variables_[variable].message_size != size) continue;
      if (eliminate(variable) > table_limit_ || tree_.work > most_work) return std::nullopt;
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

  // Returns the size of its bucket.
  int64_t eliminate(int variable) {
    variables_[variable].position = count(tree_.order);
    tree_.order.push_back(variable);
    variables_[variable].mark = ++mark_;
    scope_.clear();
    Slice inputs{.first = count(tree_.inputs)};
    int64_t size = model_.options(variable);
    const auto consume = [&](int table) {
      tree_.inputs.push_back(table);
      ++inputs.size;
      consumed_[table] = 1;
      for (const int member : tree_.scope(table)) {
        --variables_[member].degree;
        if (std::exchange(variables_[member].mark, mark_) == mark_) continue;
        scope_.push_back(member);
        size = times_options(size, member);
      }
    };
    for_each_table(variables_[variable].own_tables, consume);
    for_each_table(variables_[variable].shared_tables, consume);

    tree_.buckets[variable] = {inputs, add_table(scope_)};
    tree_.work += size * inputs.size;
    for (const int neighbour : scope_) requeue(neighbour);
    return size;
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
};

}  // namespace

std::optional<BucketTree> plan_buckets(const Model& model, int64_t table_limit, int64_t most_work) {
  return BucketPlanner(model, std::min(table_limit, kHugeTable - 1)).run(most_work);
}

}  // namespace shardplan::solver
