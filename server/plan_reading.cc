#include <string_view>
#include <unordered_map>

#include "base/text.h"
#include "base/within.h"
#include "server/enums.h"
#include "server/graph_messages.h"
#include "server/job_messages.h"
#include "server/plan_messages.h"
#include "server/wire.h"

namespace shardplan {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

// The places of a list's elements, by name. The list must outlive it.
class NameIndex {
 public:
  template <typename Named>
  NameIndex(std::string_view noun, const std::vector<Named>& list) : noun_(noun) {
    for (int place = 0; place < count(list); ++place) places_.emplace(list[place].name, place);
  }

  int operator()(const std::string& name) const {
    const auto found = places_.find(name);
    if (found == places_.end()) refuse("the plan has no {} {}", noun_, in_quotes(name));
    return found->second;
  }

 private:
  std::string_view noun_;
  std::unordered_map<std::string_view, int> places_;
};

// Turns names back into the ids of a graph and a device matrix.
class PartReader {
 public:
  PartReader(const Graph& graph, const DeviceMatrix& matrix)
      : matrix_(matrix),
        axis_("axis", matrix.axes),
        tensor_("tensor", graph.tensors),
        operator_("operator", graph.operators) {}

  template <typename Repeated>
  auto read_all(const Repeated& field) const {
    return to_vector(field, [this](const auto& message) { return this->read(message); });
  }

 private:
  Layout layout(const std::string& text) const { return parse_layout(text, matrix_); }

  AxisSet axes(const Names& names) const {
    AxisSet set;
    for (const std::string& name : names) set.insert(axis_(name));
    return set;
  }

  AxisRole read(const v1::AxisRole& message) const {
    return {.name = message.name(), .axes = to_vector(message.axes(), std::cref(axis_))};
  }

  Group read(const v1::Group& message) const {
    return {
        .name = message.name(), .axes = axes(message.axes()), .ranks = to_vector(message.ranks())};
  }

  Step read(const v1::Step& message) const {
    return {.kind = from_wire(kStepKinds, message.kind(), "a step's kind"),
            .axes = axes(message.axes()),
            .from = layout(message.from_layout()),
            .to = layout(message.to_layout()),
            .bytes = message.bytes()};
  }

  LoadedTensor read(const v1::LoadedTensor& message) const {
    return {.tensor = tensor_(message.tensor()), .layout = layout(message.layout())};
  }

  StoredParameter read(const v1::StoredParameter& message) const {
    return {.tensor = tensor_(message.tensor()),
            .stored = layout(message.stored()),
            .gradient = layout(message.gradient()),
            .optimizer = layout(message.optimizer()),
            .sync = read_all(message.sync()),
            .update = read_all(message.update()),
            .zero = message.zero()};
  }

  Use read(const v1::Use& message) const {
    Use use{.tensor = tensor_(message.tensor()),
            .layout = layout(message.layout()),
            .forward = read_all(message.forward()),
            .backward = read_all(message.backward()),
            .regather = message.regather()};
    if (message.has_gradient()) use.gradient = layout(message.gradient());
    return use;
  }

  Operand read(const v1::Operand& message) const {
    return {.use = message.use(), .backward = read_all(message.backward())};
  }

  Layout read(const v1::Output& message) const { return layout(message.layout()); }

  Exchange read(const v1::Exchange& message) const {
    return {.statistic = message.statistic(),
            .reduction = from_wire(kReductions, message.reduction(), "an exchange's reduction"),
            .pass = from_wire(kPasses, message.in_pass(), "an exchange's in_pass"),
            .axes = axes(message.axes()),
            .bytes = message.bytes()};
  }

  HaloExchange read(const v1::HaloExchange& message) const {
    const v1::Window& window = message.window();
    const auto cut = [&](const std::string& name) { return cut_along(matrix_, axis_(name)); };
    return {.dim = message.dim(),
            .split = {.window = {window.kernel(), window.stride(), window.dilation(),
                                 window.pad_before()},
                      .input_length = message.input_length(),
                      .output_length = message.output_length(),
                      .cuts = to_vector(message.axes(), cut)},
            .bytes = message.bytes()};
  }

  Instruction read(const v1::Instruction& message) const {
    const v1::SummedBatch& batch = message.summed_batch();
    return {
        .op = operator_(message.op()),
        .inputs = read_all(message.inputs()),
        .outputs = read_all(message.outputs()),
        .halos = read_all(message.halos()),
        .exchanges = read_all(message.exchanges()),
        .random_axes = axes(message.random_axes()),
        .summed_batch = message.has_summed_batch()
                            ? std::optional(SummedBatch{batch.input(), batch.dim(), batch.stride()})
                            : std::nullopt,
        .dispatch =
            message.has_dispatch() ? std::optional(read(message.dispatch())) : std::nullopt};
  }

  Dispatch read(const v1::Dispatch& message) const {
    return {.axes = axes(message.axes()), .bytes = message.bytes()};
  }

  SentTensor read(const v1::SentTensor& message) const {
    return {.tensor = tensor_(message.tensor()), .layout = layout(message.layout())};
  }

  Bucket read(const v1::Bucket& message) const {
    return {.phase = from_wire(kBucketPhases, message.phase(), "a bucket's phase"),
            .kind = from_wire(kStepKinds, message.kind(), "a bucket's kind"),
            .axes = axes(message.axes()),
            .parameters = to_vector(message.parameters(), std::cref(tensor_)),
            .bytes = message.bytes()};
  }

  Block read(const v1::Block& message) const {
    return within("block " + in_quotes(message.name()), [&] {
      check_operands(message);
      return Block{.name = message.name(),
                   .repeat = message.repeat(),
                   .repeats = message.repeats(),
                   .recompute = from_wire(kRecomputes, message.recompute(), "recompute"),
                   .uses = read_all(message.uses()),
                   .instructions = read_all(message.instructions()),
                   .buckets = read_all(message.buckets())};
    });
  }

  static void check_operands(const v1::Block& block) {
    for (const v1::Instruction& instruction : block.instructions()) {
      for (const v1::Operand& operand : instruction.inputs()) {
        if (operand.use() >= 0 && operand.use() < block.uses_size()) continue;
        refuse("operator {} reads use {}, but there are {}", in_quotes(instruction.op()),
               operand.use(), block.uses_size());
      }
    }
  }

  Result read(const v1::Result& message) const {
    return {.tensor = tensor_(message.tensor()),
            .layout = layout(message.layout()),
            .steps = read_all(message.steps())};
  }

  Stage read(const v1::Stage& message) const {
    return {.loaded = read_all(message.loaded()),
            .parameters = read_all(message.parameters()),
            .blocks = read_all(message.blocks()),
            .results = read_all(message.results()),
            .sends = read_all(message.sends())};
  }

  const DeviceMatrix& matrix_;
  NameIndex axis_;
  NameIndex tensor_;
  NameIndex operator_;
};

DeviceMatrix read_device_matrix(const v1::DeviceMatrix& message) {
  DeviceMatrix matrix{.devices = to_vector(message.devices())};
  for (const v1::Axis& axis : message.axes()) matrix.axes.push_back({axis.name(), axis.size()});
  check_device_matrix(matrix);
  return matrix;
}

Degrees read_degrees(const v1::Degrees& message) {
  Degrees degrees{.dp = message.dp(),
                  .tp = message.tp(),
                  .cp = message.cp(),
                  .ep = message.ep(),
                  .pp = message.pp(),
                  .virtual_stages = message.virtual_stages(),
                  .shard_degree = message.shard_degree(),
                  .micro_batch = message.micro_batch(),
                  .sequence_parallel = message.sequence_parallel()};
  if (message.has_zero()) degrees.zero = message.zero();
  if (message.recompute() != v1::RECOMPUTE_UNSPECIFIED) {
    degrees.recompute = from_wire(kRecomputes, message.recompute(), "degrees.recompute");
  }
  return degrees;
}

Estimate read_estimate(const v1::Estimate& message) {
  const v1::TimeBreakdown& time = message.time();
  const v1::MemoryBreakdown& memory = message.memory();
  return {.step_seconds = message.step_seconds(),
          .peak_memory_bytes = message.peak_memory_bytes(),
          .memory_limit_bytes = message.memory_limit_bytes(),
          .mfu = message.mfu(),
          .time = {.compute = time.compute(),
                   .recompute = time.recompute(),
                   .activation_traffic = time.activation_traffic(),
                   .parameter_traffic = time.parameter_traffic(),
                   .optimizer = time.optimizer(),
                   .hidden_traffic = time.hidden_traffic(),
                   .bubble = time.bubble()},
          .memory = {.weights = memory.weights(),
                     .gradients = memory.gradients(),
                     .optimizer_state = memory.optimizer_state(),
                     .activations = memory.activations(),
                     .gathered_weights = memory.gathered_weights(),
                     .logits = memory.logits(),
                     .workspace = memory.workspace()}};
}

Proof read_proof(const v1::Proof& message) {
  Proof proof{.cost = message.cost(),
              .lower_bound = message.lower_bound(),
              .seconds_per_unit = message.seconds_per_unit(),
              .classic_only = message.classic_only(),
              .traffic_weight = message.traffic_weight(),
              .seconds_per_byte = message.seconds_per_byte()};
  if (message.has_usage_limit()) proof.usage_limit = message.usage_limit();
  return proof;
}

Baseline read_baseline(const v1::Baseline& message) {
  return {.degrees = read_degrees(message.degrees()),
          .step_seconds = message.step_seconds(),
          .peak_memory_bytes = message.peak_memory_bytes()};
}

}  // namespace

Plan from_message(const v1::Plan& message) {
  check_format_version(message.format_version());
  Plan plan{.graph = within("graph", [&] { return from_message(message.graph()); }),
            .job = from_message(message.job(), from_message(message.cluster())),
            .device_matrix = read_device_matrix(message.device_matrix()),
            .degrees = read_degrees(message.degrees()),
            .classic = message.classic(),
            .micro_batches = message.micro_batches(),
            .estimate = read_estimate(message.estimate()),
            .warnings = to_vector(message.warnings())};
  if (message.has_baseline()) plan.baseline = read_baseline(message.baseline());
  if (message.has_proof()) plan.proof = read_proof(message.proof());
  const PartReader reader(plan.graph, plan.device_matrix);
  plan.roles = reader.read_all(message.roles());
  plan.stages = reader.read_all(message.stages());
  plan.groups = reader.read_all(message.groups());
  return plan;
}

}  // namespace shardplan
