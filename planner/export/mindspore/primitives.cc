#include "planner/export/mindspore/primitives.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "device_matrix/shards.h"
#include "planner/export/mindspore/runs.h"

namespace shardplan {
namespace {

using KindAndPrimitive = std::pair<std::string_view, std::string_view>;

// Those whose primitive does not depend on the number of dimensions.
constexpr auto kPrimitiveOfKind = std::to_array<KindAndPrimitive>({
    {"abs", "Abs"},
    {"add", "Add"},
    {"batch_norm", "BatchNorm"},
    {"cast", "Cast"},
    {"concat", "Concat"},
    {"cos", "Cos"},
    {"cumsum", "CumSum"},
    {"div", "RealDiv"},
    {"dropout", "Dropout"},
    {"embedding", "Gather"},
    {"exp", "Exp"},
    {"expand", "BroadcastTo"},
    {"gather", "Gather"},
    {"gelu", "GeLU"},
    {"layer_norm", "LayerNorm"},
    {"log", "Log"},
    {"log_softmax", "LogSoftmax"},
    {"max", "ReduceMax"},
    {"mean", "ReduceMean"},
    {"mul", "Mul"},
    {"neg", "Neg"},
    {"relu", "ReLU"},
    {"rms_norm", "RmsNorm"},
    {"rsqrt", "Rsqrt"},
    {"sigmoid", "Sigmoid"},
    {"silu", "SiLU"},
    {"sin", "Sin"},
    {"softmax", "Softmax"},
    {"split", "Split"},
    {"sqrt", "Sqrt"},
    {"sub", "Sub"},
    {"sum", "ReduceSum"},
    {"tanh", "Tanh"},
    {"top_k", "TopK"},
    {"transpose", "Transpose"},
    {"where", "Select"},
});

bool flattens(const Layout& rows) {
  return rows.dims.size() < 3 || std::all_of(
                                     rows.dims.begin() + 1, rows.dims.end() - 1,
                                     [](const Cuts& cuts) { return cuts.empty(); });
}

Layout flattened(const Layout& rows) {
  return {.dims = {rows.dims.size() > 1 ? rows.dims.front() : Cuts(), rows.dims.back()}};
}

std::string_view primitive_for(std::string_view kind, const std::vector<Layout>& inputs) {
  const auto* const listed = std::ranges::find(kPrimitiveOfKind, kind, &KindAndPrimitive::first);
  if (listed != kPrimitiveOfKind.end()) return listed->second;
  const size_t dims = inputs.empty() ? 0 : inputs[0].dims.size();
  if (kind == "linear" || kind == "matmul") {
    return dims == 2 && inputs[1].dims.size() == 2 ? "MatMul" : "BatchMatMul";
  }
  if (dims != 4 && dims != 5) return "";
  if (kind == "conv") return dims == 4 ? "Conv2D" : "Conv3D";
  if (kind == "max_pool") return dims == 4 ? "MaxPool" : "MaxPool3D";
  if (kind == "avg_pool") return dims == 4 ? "AvgPool" : "AvgPool3D";
  return "";
}

// MindSpore's norms always take their scale and shift, and BatchNorm its running averages too.
void add_norm_inputs(ShardedPrimitive& norm) {
  if (norm.primitive == "BatchNorm") norm.inputs.resize(5, {.dims = {norm.inputs[0].dims[1]}});
  if (norm.primitive == "LayerNorm") norm.inputs.resize(3, whole_layout(1));
  if (norm.primitive == "RmsNorm") norm.inputs.resize(2, whole_layout(1));
}

// The plan's axes in the order of the primitive's own device matrix.
Cuts cuts_in_matrix_order(const ShardedPrimitive& sharded) {
  Cuts order;
  const auto add = [&](const std::vector<Cuts>& dims) {
    for (const Cuts& cuts : dims) {
      for (const Cut& cut : cuts) {
        if (std::ranges::find(order, cut) == order.end()) order.push_back(cut);
      }
    }
  };
  const std::vector<Cuts>& output = sharded.outputs[0].dims;
  const std::string& primitive = sharded.primitive;
  if (primitive.ends_with("MatMul") && !output.empty()) {
    add({output.begin(), output.end() - 1});
  } else if (primitive == "Gather") {
    add(sharded.inputs[1].dims);
  } else if (sharded.inputs.size() > 1 && !primitive.starts_with("Conv")) {
    add(output);
  }
  for (const Layout& input : sharded.inputs) add(input.dims);
  return order;
}

// Devices that are left over repeat the work along a last axis. For a table whose rows are split,
// that axis comes first or is not allowed.
bool counts_suffice(const ShardedPrimitive& sharded, const Plan& plan) {
  if (sharded.primitive.empty()) return false;
  const AxisRuns runs = runs_of(cuts_in_matrix_order(sharded), plan.device_matrix);
  if (runs.empty()) return true;
  const bool splits_rows =
      sharded.primitive == "Gather" &&
      !(split_axes(sharded.inputs[0]) - split_axes(sharded.outputs[0])).empty();
  return runs.size() == 1 && runs[0].extent() == devices_in_stage(plan) &&
         (!splits_rows || runs[0].stride == 1);
}

std::optional<TensorId> first_parameter(const Graph& graph, const std::vector<TensorId>& inputs) {
  const auto found = std::ranges::find_if(
      inputs, [&](TensorId id) { return graph.tensors[id].kind == TensorKind::kParameter; });
  return found == inputs.end() ? std::nullopt : std::optional(*found);
}

void add_primitives(std::vector<ShardedPrimitive>& all, const Graph& graph, const Block& block,
                    const Instruction& instruction, int stage) {
  const Operator& op = graph.operators[instruction.op];
  if (op.kind == "reshape" || op.kind == "detach") return;
  ShardedPrimitive main = {.name = op.name, .stage = stage};
  for (const Operand& operand : instruction.inputs) {
    main.inputs.push_back(with_pending(block.uses[operand.use].layout, {}));
  }
  for (const Layout& output : instruction.outputs) main.outputs.push_back(with_pending(output, {}));
  if (op.kind == "linear" && flattens(main.inputs[0])) {
    main.inputs[0] = flattened(main.inputs[0]);
    main.outputs[0] = flattened(main.outputs[0]);
  }
  main.primitive = primitive_for(op.kind, main.inputs);
  add_norm_inputs(main);
  if ((op.kind != "linear" && op.kind != "conv") || op.inputs.size() < 3) {
    main.first_parameter = first_parameter(graph, op.inputs);
    all.push_back(std::move(main));
    return;
  }
  ShardedPrimitive bias = {.name = op.name + "/bias",
                           .primitive = main.primitive == "BatchMatMul" ? "Add" : "BiasAdd",
                           .stage = stage,
                           .inputs = {main.outputs[0], main.inputs[2]},
                           .outputs = main.outputs,
                           .first_parameter = first_parameter(graph, {op.inputs[2]})};
  main.inputs.pop_back();
  main.first_parameter = first_parameter(graph, {op.inputs[0], op.inputs[1]});
  all.push_back(std::move(main));
  all.push_back(std::move(bias));
}

}  // namespace

std::vector<ShardedPrimitive> sharded_primitives(const Plan& plan) {
  std::vector<ShardedPrimitive> all;
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    const auto position = static_cast<int>(stage % plan.degrees.pp);
    for (const Block& block : plan.stages[stage].blocks) {
      for (const Instruction& instruction : block.instructions) {
        add_primitives(all, plan.graph, block, instruction, position);
      }
    }
  }
  for (ShardedPrimitive& sharded : all) sharded.counts_suffice = counts_suffice(sharded, plan);
  return all;
}

IntegerLists counts_of(const std::vector<Layout>& layouts) {
  IntegerLists all;
  for (const Layout& layout : layouts) {
    std::vector<int64_t>& counts = all.emplace_back();
    for (const Cuts& cuts : layout.dims) counts.push_back(parts_of(cuts));
  }
  return all;
}

int64_t devices_in_stage(const Plan& plan) {
  return device_count(plan.device_matrix) / plan.degrees.pp;
}

}  // namespace shardplan
