#include "planner/canonical/draft.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/errors.h"
#include "planner/rules/catalog.h"
#include "planner/rules/graph_builder.h"

namespace shardplan::rewriting {

Draft::Draft(const Graph& graph, std::stop_token stop) : given_(graph), stop_(std::move(stop)) {
  names_.reserve(graph.tensors.size() + graph.operators.size());
  for (const Tensor& tensor : graph.tensors) {
    throw_if_stopped(stop_);
    add_slot(tensor, kNoOperator);
    names_.insert(tensor.name);
    names_.insert(tensor.aliases.begin(), tensor.aliases.end());
  }
  for (const Operator& op : graph.operators) {
    throw_if_stopped(stop_);
    const OperatorId id = count(nodes_);
    nodes_.push_back({op, {id}});
    order_.push_back(id);
    names_.insert(op.name);
    for (const TensorId input : op.inputs) ++slots_[input].readers;
    for (const TensorId output : op.outputs) slots_[output].writer = id;
  }
  for (const TensorId output : graph.outputs) {
    slots_[output].is_output = true;
    ++slots_[output].readers;
  }
  drop_unread(order_);
}

const Operator* Draft::writer(TensorId id) const {
  const OperatorId node = slots_[id].writer;
  return node == kNoOperator || nodes_[node].dropped ? nullptr : &nodes_[node].op;
}

Call Draft::call(const Operator& op) const {
  Call call = {.op = op};
  for (const TensorId input : op.inputs) call.inputs.push_back(&tensor(input));
  for (const TensorId output : op.outputs) call.outputs.push_back(&tensor(output));
  return call;
}

void Draft::sweep(const std::function<void(TensorId)>& visit) {
  for (const OperatorId id : std::exchange(order_, {})) {
    throw_if_stopped(stop_);
    if (nodes_[id].dropped) continue;
    Operator& op = nodes_[id].op;
    for (TensorId& input : op.inputs) input = slots_[input].successor.value_or(input);
    root_ = id;
    const int visited = count(order_);
    visit(op.outputs[0]);
    drop_unread({order_.begin() + visited, order_.end()});
    order_.push_back(id);
    for (const OperatorId next : std::exchange(after_root_, {})) order_.push_back(next);
  }
  std::erase_if(order_, [&](OperatorId id) { return nodes_[id].dropped; });
  move_up();
}

TensorId Draft::add(std::string_view role, Formula formula, const std::optional<Shape>& shape) {
  const OperatorId id = add_node(fresh_name(role), std::move(formula));
  Operator& op = nodes_[id].op;
  Tensor output = {op.name, shape.value_or(Shape())};
  Call added = call(op);
  added.outputs = {shape ? &output : nullptr};
  const Rule rule = rule_for(added);
  output.shape = shape_of(rule, rule.outputs[0]);
  output.dtype = rule.dtypes[0];
  op.outputs = {add_slot(std::move(output), id)};
  order_.push_back(id);
  return op.outputs[0];
}

void Draft::replace(Formula formula) {
  const auto results = results_of(formula);
  const auto alike = [&](const Tensor& result, TensorId output) {
    return result.shape == tensor(output).shape && result.dtype == tensor(output).dtype;
  };
  if (results && std::ranges::equal(*results, nodes_[root_].op.outputs, alike)) {
    redefine_root(std::move(formula));
  }
}

void Draft::replace_reshaped(Formula formula) {
  const auto results = results_of(formula);
  if (!results) return;
  redefine_root(std::move(formula));
  for (int index = 0; index < count(*results); ++index) {
    TensorId& output = nodes_[root_].op.outputs[index];
    Slot& old = slots_[output];
    if ((*results)[index].shape == old.tensor.shape) continue;
    const std::string name = fresh_name("reshaped");
    const TensorId result = add_slot({name, (*results)[index].shape, old.tensor.dtype}, root_);
    if (!old.is_output) std::swap(slots_[result].tensor.name, old.tensor.name);
    if (old.readers > 0) {
      old.writer = add_node(name, {"reshape", {result}});
      nodes_[old.writer].op.outputs = {output};
      after_root_.push_back(old.writer);
    } else {
      old.writer = kNoOperator;
    }
    output = result;
  }
}

void Draft::bypass(TensorId same) {
  if (!redirect_root({same})) return;
  std::list<OperatorId> origins = drop_unread({root_});
  if (writer(same) == nullptr) return;
  std::list<OperatorId>& heirs = nodes_[slots_[same].writer].origins;
  if (heirs.size() > 1) heirs.splice(heirs.end(), origins);
}

void Draft::merge_into(const Operator& twin) {
  if (!redirect_root(twin.outputs)) return;
  nodes_[slots_[twin.outputs[0]].writer].moves_up = true;
  drop_unread({root_});
}

Graph Draft::finish() const {
  std::vector<bool> was_read(given_.tensors.size());
  for (const Operator& op : given_.operators) {
    for (const TensorId input : op.inputs) was_read[input] = true;
  }
  GraphBuilder builder(given_.name);
  for (TensorId id = 0; id < count(slots_); ++id) {
    throw_if_stopped(stop_);
    const TensorKind kind = tensor(id).kind;
    if (kind == TensorKind::kActivation && writer(id) == nullptr) continue;
    if (kind == TensorKind::kConstant && was_read[id] && readers(id) == 0) continue;
    builder.declare(tensor(id));
  }
  const auto renumbered = [&](std::vector<TensorId> ids) {
    for (TensorId& id : ids) id = builder.find(tensor(id).name);
    return ids;
  };
  for (const OperatorId id : order_) {
    throw_if_stopped(stop_);
    const Operator& op = nodes_[id].op;
    std::vector<std::string> outputs;
    outputs.reserve(op.outputs.size());
    for (const TensorId output : op.outputs) outputs.push_back(tensor(output).name);
    builder.add(op.name, op.kind, renumbered(op.inputs), outputs, op.attributes);
  }
  std::vector<TensorId> outputs = renumbered(given_.outputs);
  Graph graph = std::move(builder).finish(std::move(outputs));
  for (int place = 0; place < count(order_); ++place) {
    graph.operators[place].replaces = replaced_by(nodes_[order_[place]]);
  }
  return graph;
}

std::vector<std::string> Draft::replaced_by(const Node& node) const {
  if (node.origins.size() < 2) return node.op.replaces;
  std::vector<OperatorId> origins(node.origins.begin(), node.origins.end());
  std::ranges::sort(origins);
  std::vector<std::string> names;
  names.reserve(origins.size());
  for (const OperatorId origin : origins) names.push_back(given_.operators[origin].name);
  return names;
}

std::string Draft::fresh_name(std::string_view role) {
  const std::string stem = fmt::format("{}.{}", nodes_[root_].op.name, role);
  std::string name = stem;
  for (int number = 2; !names_.insert(name).second; ++number) {
    name = fmt::format("{}_{}", stem, number);
  }
  return name;
}

TensorId Draft::add_slot(Tensor tensor, OperatorId writer) {
  slots_.push_back({std::move(tensor), writer});
  return count(slots_) - 1;
}

OperatorId Draft::add_node(std::string name, Formula formula) {
  for (const TensorId input : formula.inputs) ++slots_[input].readers;
  nodes_.push_back({{.name = std::move(name),
                     .kind = std::move(formula.kind),
                     .inputs = std::move(formula.inputs),
                     .attributes = std::move(formula.attributes)}});
  return count(nodes_) - 1;
}

// The shapes and dtypes that the root's outputs would have; nothing if the rule refuses.
std::optional<std::vector<Tensor>> Draft::results_of(const Formula& formula) const {
  const Operator& root = nodes_[root_].op;
  const Operator op = {root.name, formula.kind, formula.inputs, root.outputs, formula.attributes};
  try {
    const Rule rule = rule_for(call(op));
    std::vector<Tensor> results;
    results.reserve(rule.outputs.size());
    for (int index = 0; index < count(rule.outputs); ++index) {
      results.push_back({"", shape_of(rule, rule.outputs[index]), rule.dtypes[index]});
    }
    return results;
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

void Draft::redefine_root(Formula formula) {
  Node& root = nodes_[root_];
  for (const TensorId input : formula.inputs) ++slots_[input].readers;
  root.op.kind = std::move(formula.kind);
  root.op.attributes = std::move(formula.attributes);
  const std::vector<TensorId> before = std::exchange(root.op.inputs, std::move(formula.inputs));
  root.origins.splice(root.origins.end(), drop_unread(stop_reading(before)));
  ++changes_;
}

bool Draft::redirect_root(const std::vector<TensorId>& successors) {
  const std::vector<TensorId>& outputs = nodes_[root_].op.outputs;
  if (std::ranges::any_of(outputs, [&](TensorId id) { return slots_[id].is_output; })) return false;
  for (int index = 0; index < count(outputs); ++index) {
    Slot& output = slots_[outputs[index]];
    output.successor = successors[index];
    slots_[successors[index]].readers += std::exchange(output.readers, 0);
  }
  ++changes_;
  return true;
}

// Drops the suspects that nothing reads, and all that only they read. Returns their origins.
// A batch_norm stays, since whoever runs it also updates running averages.
std::list<OperatorId> Draft::drop_unread(std::vector<OperatorId> suspects) {
  std::list<OperatorId> origins;
  while (!suspects.empty()) {
    Node& node = nodes_[suspects.back()];
    suspects.pop_back();
    const auto is_read = [&](TensorId id) { return readers(id) > 0; };
    if (node.dropped || node.op.kind == "batch_norm") continue;
    if (std::ranges::any_of(node.op.outputs, is_read)) continue;
    node.dropped = true;
    origins.splice(origins.end(), node.origins);
    for (const OperatorId source : stop_reading(node.op.inputs)) suspects.push_back(source);
  }
  return origins;
}

// Returns the writers of those that have lost their last reader.
std::vector<OperatorId> Draft::stop_reading(const std::vector<TensorId>& inputs) {
  std::vector<OperatorId> writers;
  for (const TensorId input : inputs) {
    Slot& slot = slots_[input];
    if (--slot.readers == 0 && slot.writer != kNoOperator) writers.push_back(slot.writer);
  }
  return writers;
}

void Draft::move_up() {
  std::vector<int> places(nodes_.size(), -1);
  for (int place = 0; place < count(order_); ++place) {
    const OperatorId id = order_[place];
    if (!std::exchange(nodes_[id].moves_up, false)) {
      places[id] = place;
      continue;
    }
    for (const TensorId input : nodes_[id].op.inputs) {
      const OperatorId source = slots_[input].writer;
      if (source != kNoOperator) places[id] = std::max(places[id], places[source]);
    }
  }
  std::ranges::stable_sort(order_, {}, [&](OperatorId id) { return places[id]; });
}

}  // namespace shardplan::rewriting
