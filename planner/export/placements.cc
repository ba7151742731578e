#include "planner/export/placements.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/export/inexpressible.h"

namespace shardplan {
namespace {

constexpr int kPlacementsVersion = 1;

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

std::string json_strings(std::vector<std::string> texts) {
  for (std::string& text : texts) text = json_string(text);
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

// DTensor cuts in the mesh's order. A cut that the plan makes after others, which DTensor makes
// later, must reach into each of their parts.
int64_t split_factor_of(const Cuts& cuts, int place) {
  int64_t factor = 1;
  for (int before = 0; before < place; ++before) {
    if (cuts[before].axis > cuts[place].axis) factor *= cuts[before].parts;
  }
  return factor;
}

struct ParameterUse {
  const Use* use = nullptr;
  std::vector<std::string> readers;
};

// A fused weight's `3.tp` is no placement: as a strided shard, DTensor gathers it wrongly once
// another axis splits it too. So the parameter is viewed with its three parts as a dimension.
class ParameterView {
 public:
  ParameterView(const Plan& plan, const StoredParameter& parameter,
                const std::vector<ParameterUse>& uses)
      : tensor_(plan.graph.tensors[parameter.tensor]),
        matrix_(plan.device_matrix),
        parts_(tensor_.shape.size(), 1) {
    find_parts(parameter.stored);
    find_parts(parameter.optimizer);
    for (const ParameterUse& one : uses) find_parts(one.use->layout);
    for (int dim = 0; dim < count(parts_); ++dim) {
      if (parts_[dim] > 1) shape_.push_back(parts_[dim]);
      shape_.push_back(tensor_.shape[dim] / parts_[dim]);
    }
  }

  const Shape& shape() const { return shape_; }

  // One for each axis after the pipeline's.
  std::string placements(const Layout& layout) const {
    std::vector<std::string> texts(matrix_.axes.size(), R"(["Replicate"])");
    for (const AxisId axis : layout.pending) texts[axis] = R"(["Partial"])";
    const std::vector<Cuts> dims = viewed_cuts(layout);
    for (int dim = 0; dim < count(dims); ++dim) {
      const Cuts& cuts = dims[dim];
      if (!std::ranges::is_sorted(cuts, {}, &Cut::axis) && !splits_evenly(shape_[dim], cuts)) {
        fail("DTensor splits against the mesh's order only evenly", layout);
      }
      for (int place = 0; place < count(cuts); ++place) {
        const int64_t factor = split_factor_of(cuts, place);
        texts[cuts[place].axis] = factor == 1
                                      ? fmt::format(R"(["Shard", {}])", dim)
                                      : fmt::format(R"(["_StridedShard", {}, {}])", dim, factor);
      }
    }
    return fmt::format("[{}]", fmt::join(texts.begin() + 1, texts.end(), ", "));
  }

 private:
  void find_parts(const Layout& layout) {
    for (int dim = 0; dim < count(layout.dims); ++dim) {
      const Cuts& cuts = layout.dims[dim];
      if (!cuts.empty() && cuts.front().is_local()) parts_[dim] = cuts.front().parts;
    }
  }

  std::vector<Cuts> viewed_cuts(const Layout& layout) const {
    std::vector<Cuts> dims;
    for (int dim = 0; dim < count(layout.dims); ++dim) {
      Cuts cuts = layout.dims[dim];
      if (parts_[dim] > 1) dims.emplace_back();
      if (parts_[dim] > 1 && !cuts.empty()) {
        if (cuts.front() != Cut{.parts = parts_[dim]}) {
          fail("a DTensor's dimension is in the same parts wherever it is split", layout);
        }
        cuts.erase(cuts.begin());
      }
      if (std::ranges::any_of(cuts, &Cut::is_local)) {
        fail("DTensor cannot divide a shard into parts and split each again", layout);
      }
      dims.push_back(std::move(cuts));
    }
    return dims;
  }

  [[noreturn]] void fail(std::string_view rule, const Layout& layout) const {
    cannot_express("{}, but {} has {} in the layout {}", rule, in_quotes(tensor_.name),
                   shape_text(tensor_.shape), to_text(layout, matrix_));
  }

  const Tensor& tensor_;
  const DeviceMatrix& matrix_;
  Shape parts_;  // by dimension of the tensor
  Shape shape_;
};

std::map<TensorId, std::vector<ParameterUse>> parameter_uses(const Plan& plan, const Stage& stage) {
  std::map<TensorId, std::vector<ParameterUse>> uses;
  for (const Block& block : stage.blocks) {
    std::vector<std::vector<std::string>> readers(block.uses.size());
    for (const Instruction& instruction : block.instructions) {
      for (const Operand& operand : instruction.inputs) {
        readers[operand.use].push_back(plan.graph.operators[instruction.op].name);
      }
    }
    for (int index = 0; index < count(block.uses); ++index) {
      const Use& use = block.uses[index];
      if (plan.graph.tensors[use.tensor].kind != TensorKind::kParameter) continue;
      uses[use.tensor].push_back({&use, std::move(readers[index])});
    }
  }
  return uses;
}

std::string parameter_entry(const Plan& plan, const StoredParameter& parameter,
                            const std::vector<ParameterUse>& uses) {
  const Tensor& tensor = plan.graph.tensors[parameter.tensor];
  const ParameterView view(plan, parameter, uses);
  std::vector<std::string> fields = {R"("shape": )" + shape_text(tensor.shape)};
  if (view.shape() != tensor.shape) fields.push_back(R"("view": )" + shape_text(view.shape()));
  if (!tensor.aliases.empty()) fields.push_back(R"("aliases": )" + json_strings(tensor.aliases));
  fields.push_back(R"("stored": )" + view.placements(parameter.stored));
  std::vector<std::string> used;
  used.reserve(uses.size());
  for (const ParameterUse& one : uses) {
    used.push_back(fmt::format(R"({{"placements": {}, "regather": {}, "by": {}}})",
                               view.placements(one.use->layout), one.use->regather,
                               json_strings(one.readers)));
  }
  fields.push_back(fmt::format(R"("used": [{}])", fmt::join(used, ",\n               ")));
  if (tensor.needs_gradient) {
    fields.push_back(R"("gradient": )" + view.placements(parameter.gradient));
    fields.push_back(R"("optimizer": )" + view.placements(parameter.optimizer));
  }
  return fmt::format("\n    {}: {{\n      {}}}", json_string(tensor.name),
                     fmt::join(fields, ",\n      "));
}

std::string stage_entry(const Plan& plan, int index) {
  const Stage& stage = plan.stages[index];
  std::map<TensorId, std::vector<ParameterUse>> uses = parameter_uses(plan, stage);
  std::vector<std::string> parameters;
  parameters.reserve(stage.parameters.size());
  for (const StoredParameter& parameter : stage.parameters) {
    parameters.push_back(parameter_entry(plan, parameter, uses[parameter.tensor]));
  }
  return fmt::format("\n  {{\"position\": {}, \"parameters\": {{{}}}}}",
                     index % plan.device_matrix.axes.front().size, fmt::join(parameters, ","));
}

std::string mesh_entry(const DeviceMatrix& matrix) {
  Shape sizes;
  sizes.reserve(matrix.axes.size());
  for (const Axis& axis : matrix.axes) sizes.push_back(axis.size);
  std::vector<Rank> ranks = matrix.devices;
  if (ranks.empty()) {
    ranks.resize(device_count(matrix));
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  return fmt::format(R"({{"shape": {}, "names": {}, "ranks": [{}]}})", shape_text(sizes),
                     json_strings(axis_names(matrix, all_axes(matrix))), fmt::join(ranks, ", "));
}

std::vector<std::string> placement_notes(const Plan& plan) {
  std::vector<std::string> notes = {
      "these are the parameters alone; the activations' layouts, the recomputation and the "
      "micro-batches are in the plan"};
  if (plan.job.runtime != Runtime::kTorch) {
    notes.emplace_back("the plan's time and memory were predicted for the megatron runtime");
  }
  return notes;
}

}  // namespace

Export export_placements(const Plan& plan) {
  std::vector<std::string> stages;
  stages.reserve(plan.stages.size());
  for (int index = 0; index < count(plan.stages); ++index) {
    stages.push_back(stage_entry(plan, index));
  }
  return {.content = fmt::format("{{\"format_version\": {},\n \"mesh\": {},\n \"stages\": [{}]}}\n",
                                 kPlacementsVersion, mesh_entry(plan.device_matrix),
                                 fmt::join(stages, ",")),
          .notes = placement_notes(plan)};
}

}  // namespace shardplan
