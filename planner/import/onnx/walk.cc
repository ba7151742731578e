#include "planner/import/onnx/walk.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/import/onnx/step.h"
#include "planner/import/onnx/weights.h"

namespace shardplan::onnx_import {
namespace {

// The operands and attributes of all nodes together.
constexpr int64_t kMostParts = 8 * kMaxNodes;

const Lowerings& all_lowerings() {
  static const Lowerings all = [] {
    Lowerings merged;
    for (const auto family : {attention_lowerings, constant_lowerings, elementwise_lowerings,
                              indexing_lowerings, normalization_lowerings, product_lowerings,
                              reduction_lowerings, shape_lowerings, window_lowerings}) {
      merged.merge(family());
    }
    return merged;
  }();
  return all;
}

std::string full_type(const Node& node) {
  return node.domain.empty() ? node.type : node.domain + "." + node.type;
}

// One run through a body.
struct Scope {
  const Body& body;
  int64_t opset = 0;
  std::string prefix;                                     // for the names of its tensors
  const Scope* outer = nullptr;                           // of a branch
  const decltype(Step::attributes)* arguments = nullptr;  // of a function
  int depth = 0;
  // With nothing for an optional tensor that is absent.
  std::unordered_map<std::string, std::optional<Value>> values;

  const std::optional<Value>& find(const std::string& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) {
        return found->second;
      }
    }
    refuse("nothing before it writes {}: a cycle, or nodes missing or out of order",
           in_quotes(name));
  }

  void define(const std::string& name, std::optional<Value> value) {
    if (!values.emplace(name, std::move(value)).second)
      refuse("{} is written twice", in_quotes(name));
  }
};

class Walker {
 public:
  Walker(const Model& model, const Inputs& inputs, int64_t batch, Writer& writer,
         const std::stop_token& stop)
      : model_(model), inputs_(inputs), batch_(batch), writer_(writer), stop_(stop) {}

  Values run(Scope& scope) {
    if (scope.depth > kMaxNesting) {
      refuse("functions and branches nest past the limit of {}, as in a cycle", kMaxNesting);
    }
    spend(count(scope.body.initializers) + count(scope.body.outputs));
    for (const Stored& stored : scope.body.initializers) {
      within("initializer " + in_quotes(stored.name), [&] { add_initializer(scope, stored); });
    }
    for (const Node& node : scope.body.nodes) {
      try {
        visit(scope, node);
      } catch (const BadInput& error) {
        if (scope.depth > 1) throw;  // the outer two say enough
        const bool has_output = node.name.empty() && !node.outputs.empty();
        refuse("node {} of type {}: {}", in_quotes(has_output ? node.outputs[0] : node.name),
               in_quotes(full_type(node)), error.what());
      }
    }
    Values outputs;
    for (const std::string& name : scope.body.outputs) {
      const auto value = within("an output", [&] { return scope.find(name); });
      if (!value && scope.depth == 0) continue;  // such as a norm's statistics
      if (!value) refuse("the output {} is an optional one that is not supported", in_quotes(name));
      outputs.push_back(*value);
      if (scope.depth == 0) outputs.back().name = name;
    }
    return outputs;
  }

 private:
  void spend(int64_t parts) {
    throw_if_stopped(stop_);
    parts_ += parts;
    if (++nodes_ > kMaxNodes || parts_ > kMostParts) {
      refuse(
          "with its functions written out, the model is past the limit of {} nodes or {} operands",
          kMaxNodes, kMostParts);
    }
  }

  const std::vector<Reading>& readings(const Scope& scope, const std::string& name) {
    const auto [found, is_new] = readings_.try_emplace(&scope.body);
    if (is_new) found->second = readings_in(scope.body);
    return found->second[name];
  }

  void make_parameter(Value& value, const Scope& scope, const std::string& name) {
    value.kind = TensorKind::kParameter;
    value.name = scope.prefix + parameter_name(name, readings(scope, name));
    value.identity = mix(value.identity, ++stored_);
    if (product(value.shape) == 1) value.elements.reset();  // lest it be taken for an attribute
  }

  void add_initializer(Scope& scope, const Stored& stored) {
    Value value = constant_of(stored, ++stored_);
    value.name = scope.prefix + stored.name;
    if (is_floating(value.dtype) && is_trained(value, readings(scope, stored.name))) {
      make_parameter(value, scope, stored.name);
    }
    scope.define(stored.name, std::move(value));
  }

  Step step_for(const Scope& scope, const Node& node) const {
    const int64_t stretch = inputs_.has_open_batch() || inputs_.batch() != 1 ? 1 : batch_;
    Step step = {.node = node, .opset = scope.opset, .stretch = stretch, .writer = writer_};
    for (const std::string& name : node.inputs) {
      step.inputs.push_back(name.empty() ? std::nullopt : scope.find(name));
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.reference.empty()) {
        step.attributes[name] = &attribute;
      } else if (scope.arguments != nullptr && scope.arguments->contains(attribute.reference)) {
        step.attributes[name] = scope.arguments->at(attribute.reference);
      }
    }
    return step;
  }

  void visit(Scope& scope, const Node& node) {
    spend(count(node.inputs) + count(node.outputs) + count(node.attributes));
    if (node.outputs.empty()) refuse("it has no output");
    const std::string stem = scope.prefix + (node.outputs[0].empty() ? node.type : node.outputs[0]);
    writer_.begin(stem);
    const Step step = step_for(scope, node);
    for (const auto& [name, attribute] : step.attributes) parts_ += count(attribute->numbers);
    Values results = lower(scope, step, stem);
    for (int index = 0; index < count(node.outputs); ++index) {
      const std::string& name = node.outputs[index];
      if (name.empty()) continue;
      if (index >= count(results)) {
        scope.define(name, std::nullopt);
        continue;
      }
      Value& value = results[index];
      writer_.name_result(value, scope.prefix + name);
      if (holds_weight(scope, node, value)) make_parameter(value, scope, name);
      if (node.type != "Identity" && node.type != "Cast") value.writer = &node;
      scope.define(name, std::move(value));
    }
  }

  // Some exporters keep weights in nodes. PyTorch stores equal ones once, and copies that.
  bool holds_weight(const Scope& scope, const Node& node, const Value& value) {
    if (node.type == "Identity") return value.kind == TensorKind::kParameter && scope.depth == 0;
    return node.type == "Constant" && is_floating(value.dtype) && !value.is_empty() &&
           is_weight_of_product(readings(scope, node.outputs[0]));
  }

  Values lower(const Scope& scope, const Step& step, const std::string& stem) {
    const Node& node = step.node;
    const auto function = model_.functions.find({node.domain, node.type, node.overload});
    if (function != model_.functions.end()) return call(scope, step, function->second, stem);
    if (const auto found = all_lowerings().find(full_type(node)); found != all_lowerings().end()) {
      return found->second(step);
    }
    if (full_type(node) == "If") return branch(scope, step);
    const auto has_body = [](const auto& entry) { return entry.second->body != nullptr; };
    if (std::ranges::any_of(step.attributes, has_body)) {
      refuse("a plan has no control flow; export the model with its loops unrolled");
    }
    return unknown(scope, step);
  }

  Values call(const Scope& scope, const Step& step, const Function& function,
              const std::string& stem) {
    constexpr size_t kLongestPrefix = 200;
    spend(count(function.defaults) + count(function.body.inputs));
    auto arguments = step.attributes;
    for (const auto& [name, attribute] : function.defaults) arguments.emplace(name, &attribute);
    Scope inner = {.body = function.body,
                   .opset = function.opset > 0 ? function.opset : scope.opset,
                   .prefix = stem.substr(0, kLongestPrefix) + "/",
                   .arguments = &arguments,
                   .depth = scope.depth + 1};
    for (int index = 0; index < count(function.body.inputs); ++index) {
      inner.define(function.body.inputs[index].name,
                   step.has(index) ? step.inputs[index] : std::nullopt);
    }
    return run(inner);
  }

  Values branch(const Scope& scope, const Step& step) {
    const std::optional<double> condition = step.input().scalar();
    if (!condition) refuse("a plan has no control flow, and this condition depends on the data");
    const auto taken = step.attributes.find(*condition != 0 ? "then_branch" : "else_branch");
    if (taken == step.attributes.end() || !taken->second->body) refuse("it lacks a branch");
    Scope inner = {*taken->second->body, scope.opset,    scope.prefix, &scope,
                   scope.arguments,      scope.depth + 1};
    return run(inner);
  }

  // It is replicated, with the shapes that the file has for its outputs.
  Values unknown(const Scope& scope, const Step& step) {
    std::vector<std::optional<Tensor>> outputs;
    std::vector<int> places;
    for (int index = 0; index < count(step.node.outputs); ++index) {
      const std::string& name = step.node.outputs[index];
      if (name.empty()) continue;
      const auto declared = scope.body.declared.find(name);
      const auto shape = declared == scope.body.declared.end()
                             ? std::nullopt
                             : inputs_.shape_of(declared->second, batch_);
      if (!shape) {
        refuse(
            "this operator is not supported. It can be replicated if the file has the shape of "
            "{}, as after onnx.shape_inference, and that does not depend on the data",
            in_quotes(name));
      }
      outputs.emplace_back(Tensor{"", *shape, dtype_of(declared->second.type)});
      places.push_back(index);
    }
    const std::string kind =
        step.node.domain.empty() ? "onnx." + step.node.type : full_type(step.node);
    const Values made = writer_.apply_many(kind, step.given_inputs(), {}, outputs);
    Values results(step.node.outputs.size());
    for (int index = 0; index < count(made); ++index) results[places[index]] = made[index];
    return results;
  }

  const Model& model_;
  const Inputs& inputs_;
  int64_t batch_;
  Writer& writer_;
  const std::stop_token& stop_;
  std::unordered_map<const Body*, Readings> readings_;
  int64_t nodes_ = 0;
  int64_t parts_ = 0;
  uint64_t stored_ = 0;
};

}  // namespace

Values walk_model(const Model& model, const Inputs& inputs, int64_t batch, Writer& writer,
                  const std::stop_token& stop) {
  Scope scope = {model.body, model.opset};
  for (const Tensor& tensor : inputs.tensors(batch)) {
    within("input " + in_quotes(tensor.name),
           [&] { scope.define(tensor.name, writer.input(tensor)); });
  }
  return Walker(model, inputs, batch, writer, stop).run(scope);
}

}  // namespace shardplan::onnx_import
