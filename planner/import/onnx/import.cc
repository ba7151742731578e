#include "planner/import/onnx/import.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "planner/import/onnx/walk.h"
#include "planner/rules/batching.h"
#include "planner/rules/catalog.h"

namespace shardplan::onnx_import {
namespace {

// The least that can be told from broadcasting.
constexpr int64_t kSmallBatch = 2;

// Before it, operators broadcast by other rules.
constexpr int64_t kOldestOpset = 7;

bool is_loss(const Value& output) { return output.rank() == 0 && is_floating(output.dtype); }

// Keeps those for which `wanted` holds, if there are any.
template <typename Wanted>
void prefer(Values& outputs, Wanted wanted) {
  if (std::ranges::any_of(outputs, wanted)) std::erase_if(outputs, std::not_fn(wanted));
}

// The loss. Failing that, the floating outputs other than a cache of keys and values.
Values trained_outputs(Values outputs) {
  std::erase_if(outputs, [](const Value& x) { return x.kind != TensorKind::kActivation; });
  if (outputs.empty()) refuse("no output of the model is computed from its inputs");
  prefer(outputs, is_loss);
  prefer(outputs, [](const Value& x) { return is_floating(x.dtype); });
  prefer(outputs, [](const Value& x) { return !x.name.starts_with("present"); });
  return outputs;
}

class Importer {
 public:
  Importer(const Model& model, const Sizes& sizes, const std::stop_token& stop)
      : model_(model), inputs_(model.body, sizes), stop_(stop) {}

  const Inputs& inputs() const { return inputs_; }

  ImportedModel with_batch(int64_t batch) const {
    Writer writer(inputs_.has_open_batch() ? constants_with_batch(batch + 1) : ConstantShapes());
    const Values outputs = trained_outputs(walk_model(model_, inputs_, batch, writer, stop_));
    ImportedModel imported = {writer.finish(model_.name, outputs)};
    if (!is_loss(outputs.front())) {
      imported.warnings.push_back(fmt::format(
          "the model has no loss, so the plan counts none: a gradient comes back through {}{}",
          in_quotes(outputs.front().name), outputs.size() > 1 ? " and its other outputs" : ""));
    }
    const auto is_parameter = [](const Tensor& x) { return x.kind == TensorKind::kParameter; };
    if (std::ranges::none_of(imported.graph.tensors, is_parameter)) {
      imported.warnings.emplace_back(
          "the model has no weights, so the plan trains none; export them as initializers, not as "
          "inputs");
    }
    return imported;
  }

  // Nothing if some part of the model needs to know the batch.
  std::optional<ImportedModel> resizable() const try {
    ImportedModel imported = with_batch(kSmallBatch);
    const FoldedGraph whole = {.graph = imported.graph};
    std::vector<Rule> rules;
    rules.reserve(whole.graph.operators.size());
    for (const Operator& op : whole.graph.operators) {
      throw_if_stopped(stop_);
      rules.push_back(rule_for(call_of(whole.graph, op)));
    }
    if (batching_of(whole, rules, trace_structure(whole, rules)).fixed) return std::nullopt;
    return imported;
  } catch (const BadInput&) {
    return std::nullopt;
  }

 private:
  // None if the model does not take that batch.
  ConstantShapes constants_with_batch(int64_t batch) const try {
    Writer writer({});
    walk_model(model_, inputs_, batch, writer, stop_);
    return writer.constant_shapes();
  } catch (const BadInput&) {
    return {};
  }

  const Model& model_;
  Inputs inputs_;
  const std::stop_token& stop_;
};

ImportedModel with_best_batch(const Importer& importer, int64_t global_batch) {
  const Inputs& inputs = importer.inputs();
  if (global_batch > 1 && inputs.has_open_batch()) {
    if (std::optional<ImportedModel> small = importer.resizable()) return std::move(*small);
  }
  ImportedModel own = importer.with_batch(inputs.batch());
  if (global_batch <= 1 || inputs.has_open_batch() || inputs.batch() != 1) return own;
  std::optional<ImportedModel> stretched = importer.resizable();
  if (!stretched) {
    refuse("its batch is fixed at 1 and cannot be made {}; export it with a symbolic batch",
           global_batch);
  }
  stretched->warnings.emplace_back(
      "the model's batch is fixed at 1; the plan takes its reshapes to keep the batch first");
  return std::move(*stretched);
}

}  // namespace

ImportedModel import_model(const Model& model, const Sizes& sizes, const std::stop_token& stop) {
  if (model.opset < kOldestOpset) {
    refuse("its opset is {}; the oldest that is supported is {}", model.opset, kOldestOpset);
  }
  check_lengths({sizes.global_batch});
  for (const auto& [name, length] : sizes.named) {
    if (length >= 0 && length <= kMaxTensorElements) continue;
    refuse("dimensions (--dim): {} is {}; give 0 to {}", in_quotes(name), length,
           kMaxTensorElements);
  }
  ImportedModel imported = with_best_batch(Importer(model, sizes, stop), sizes.global_batch);
  const auto has_asked_length = [&](const Tensor& tensor) {
    return tensor.sequence_dim && tensor.shape[*tensor.sequence_dim] == sizes.sequence_length;
  };
  if (sizes.sequence_length != 0 &&
      std::ranges::none_of(imported.graph.tensors, has_asked_length)) {
    refuse("sequence_length (--seq-len) is {}, but no input leaves a sequence open for it",
           sizes.sequence_length);
  }
  return imported;
}

}  // namespace shardplan::onnx_import
