// A graph while it is being rewritten.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "planner/graph/graph.h"
#include "planner/rules/call.h"

namespace shardplan::rewriting {

// What an operator computes.
struct Formula {
  std::string kind;
  std::vector<TensorId> inputs;
  Attributes attributes;
};

// A sweep visits each operator in turn as the *root*, and every change is to the root. An operator
// goes as soon as nothing reads it, and counts as replaced by the root that made it needless.
class Draft {
 public:
  // `graph` must outlive the draft.
  explicit Draft(const Graph& graph, std::stop_token stop = {});

  const Tensor& tensor(TensorId id) const { return slots_[id].tensor; }
  int readers(TensorId id) const { return slots_[id].readers; }  // being an output counts as one
  const Operator* writer(TensorId id) const;                     // null if there is none
  Call call(const Operator& op) const;
  int64_t changes() const { return changes_; }

  // `visit` is given the root's first output.
  void sweep(const std::function<void(TensorId)>& visit);

  // Adds an operator ahead of the root, named after it and `role`. It goes again unless the root
  // comes to read it. `shape` is for the kinds that cannot tell their own.
  TensorId add(std::string_view role, Formula formula, const std::optional<Shape>& shape = {});

  // Has the root compute its outputs by `formula`. Does nothing if the formula's rule refuses these
  // operands, or gives other shapes or dtypes; so a pattern need not repeat what the rule checks.
  void replace(Formula formula);

  // Likewise, but the formula gives the elements in other shapes, and reshapes follow it.
  void replace_reshaped(Formula formula);

  // These drop the root, unless it writes an output of the graph. Its readers then read `same`, or
  // the outputs of `twin`, which moves up to just after the operators that it reads from.
  void bypass(TensorId same);
  void merge_into(const Operator& twin);

  Graph finish() const;

 private:
  struct Slot {
    Tensor tensor;
    OperatorId writer = kNoOperator;
    int readers = 0;
    bool is_output = false;
    std::optional<TensorId> successor;  // what the readers that a sweep has yet to visit must read
  };

  struct Node {
    Operator op;
    std::list<OperatorId> origins;  // the operators of the given graph that it stands for
    bool moves_up = false;
    bool dropped = false;
  };

  std::vector<std::string> replaced_by(const Node& node) const;
  std::string fresh_name(std::string_view role);
  TensorId add_slot(Tensor tensor, OperatorId writer);
  OperatorId add_node(std::string name, Formula formula);
  std::optional<std::vector<Tensor>> results_of(const Formula& formula) const;
  void redefine_root(Formula formula);
  bool redirect_root(const std::vector<TensorId>& successors);
  std::list<OperatorId> drop_unread(std::vector<OperatorId> suspects);
  std::vector<OperatorId> stop_reading(const std::vector<TensorId>& inputs);
  void move_up();

  const Graph& given_;
  std::stop_token stop_;
  std::deque<Slot> slots_;  // by tensor; a deque, so that references outlast additions
  std::deque<Node> nodes_;
  std::unordered_set<std::string> names_;
  std::vector<OperatorId> order_;  // in a sweep, of the operators visited so far
  std::vector<OperatorId> after_root_;
  OperatorId root_ = kNoOperator;
  int64_t changes_ = 0;
};

}  // namespace shardplan::rewriting
