#include <algorithm>
#include <optional>
#include <string>

#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/export/inexpressible.h"
#include "planner/export/trainers/classic_layouts.h"
#include "planner/rules/catalog.h"
#include "planner/rules/structure.h"

namespace shardplan {
namespace {

class ClassicOperators {
 public:
  ClassicOperators(const Plan& plan, const RoleAxes& axes)
      : plan_(plan), graph_(plan.graph), axes_(axes), producers_(producers(plan.graph)) {
    rules_.reserve(graph_.operators.size());
    for (const Operator& op : graph_.operators) rules_.push_back(rule_for(call_of(graph_, op)));
    structure_ = trace_structure({.graph = graph_,
                                  .segments = {{.end = count(graph_.operators)}},
                                  .copies = std::vector(graph_.tensors.size(), 1)},
                                 rules_);
  }

  void check(const Block& block) {
    // Attention comes first: a fault there explains those of its projections.
    for (const Instruction& instruction : block.instructions) {
      const Operator& op = graph_.operators[instruction.op];
      if (op.kind == "attention") check_attention(op, instruction.outputs[0]);
    }
    for (const Instruction& instruction : block.instructions) check_instruction(block, instruction);
  }

  ContextExchange exchange() const { return exchange_.value_or(ContextExchange::kNone); }

 private:
  void check_instruction(const Block& block, const Instruction& instruction) const {
    const Operator& op = graph_.operators[instruction.op];
    if (op.kind == "experts" && !axes_.ep.empty() && !instruction.dispatch) {
      cannot_express("it splits all experts over ep, but {} is not split", in_quotes(op.name));
    }
    for (const Operand& operand : instruction.inputs) {
      const Use& use = block.uses[operand.use];
      if (is_weight(instruction.op, use.tensor)) {
        check_weight(instruction, use);
      } else if (has_tokens(use.tensor) && graph_.tensors[use.tensor].needs_gradient) {
        check_arrival(op, use);
      }
    }
    for (int output = 0; output < count(op.outputs); ++output) {
      const TensorId id = op.outputs[output];
      if (!has_tokens(id) || !graph_.tensors[id].needs_gradient) continue;
      check_tokens(instruction.op, id, instruction.outputs[output]);
      check_sum(instruction.op, instruction.outputs[output]);
    }
  }

  bool has_role(TensorId id, Role role) const { return count_role(structure_.dims[id], role) > 0; }

  bool has_tokens(TensorId id) const {
    return has_role(id, Role::kBatch) || has_role(id, Role::kSequence);
  }

  bool is_weight(OperatorId op, TensorId id) const {
    const Kernel kernel = rules_[op].work.kernel;
    const Tensor& tensor = graph_.tensors[id];
    return (kernel == Kernel::kMatmul || kernel == Kernel::kLookup) && is_floating(tensor.dtype) &&
           count(tensor.shape) >= 2 && !has_tokens(id);
  }

  // A router has none, nor has a projection to a latent vector that is then normalised.
  bool has_features_to_split(OperatorId op) const {
    return std::ranges::any_of(structure_.factors[op], [](const Parts& parts) {
      return std::ranges::any_of(parts, [](const Part& part) {
        return part.role == Role::kFeature && !part.needed_whole;
      });
    });
  }

  AxisSet tp_in(const Cuts& cuts) const { return split_axes(cuts) & axes_.tp; }

  std::string text_of(const Layout& layout) const { return to_text(layout, plan_.device_matrix); }

  void check_attention(const Operator& op, const Layout& output) {
    const int heads_dim = call_of(graph_, op).flag("heads_first") ? 1 : 2;
    const AxisSet on_heads = split_axes(output.dims[heads_dim]);
    if (!on_heads.includes(axes_.tp)) {
      cannot_express("its tp splits attention's heads, but {} has the layout {}",
                     in_quotes(op.name), text_of(output));
    }
    const int64_t shared_heads = graph_.tensors[op.inputs[1]].shape[heads_dim];
    const int64_t ways = group_size(plan_.device_matrix, on_heads);
    if (shared_heads % ways != 0) {
      cannot_express(
          "it gives no two ranks the same key-value head, but {} splits {} over {} ranks",
          in_quotes(op.name), shared_heads, ways);
    }
    if (axes_.cp.empty()) return;
    const ContextExchange exchange =
        on_heads.includes(axes_.cp) ? ContextExchange::kAllToAll : ContextExchange::kGather;
    if (exchange_.value_or(exchange) != exchange) {
      cannot_express("{} uses cp in another way than the layers before it", in_quotes(op.name));
    }
    exchange_ = exchange;
  }

  void check_weight(const Instruction& instruction, const Use& use) const {
    const Operator& op = graph_.operators[instruction.op];
    const Tensor& weight = graph_.tensors[use.tensor];
    const AxisSet expected = has_features_to_split(instruction.op) ? axes_.tp : AxisSet();
    const AxisSet on_first = tp_in(use.layout.dims[0]);
    const bool is_table = rules_[instruction.op].work.kernel == Kernel::kLookup;
    const bool is_experts = op.kind == "experts";
    const AxisSet split = split_axes(use.layout) - (is_experts ? axes_.ep : AxisSet());
    if (is_table ? split != axes_.tp || on_first != axes_.tp
                 : split != expected || (is_experts && !on_first.empty())) {
      cannot_express(
          "its tp splits a table's rows, an expert's width, and every other matrix but a "
          "router's or a latent vector's; {} is used in the layout {}",
          in_quotes(weight.name), text_of(use.layout));
    }
    // Only the vocabulary may be uneven, and no matmul sums over that.
    if (is_table || (instruction.outputs[0].pending & axes_.tp).empty()) return;
    for (int dim = 0; dim < count(weight.shape); ++dim) {
      if (splits_evenly(weight.shape[dim], use.layout.dims[dim])) continue;
      cannot_express("it splits a layer's weights evenly, but {} has {} in the layout {}",
                     in_quotes(weight.name), shape_text(weight.shape), text_of(use.layout));
    }
  }

  // From a column-parallel matmul to a row-parallel one, features stay as they are split. Latent
  // attention's one rotary key, expanded to all heads, is no new data wherever it is cut.
  void check_arrival(const Operator& op, const Use& use) const {
    const OperatorId writer = producers_[use.tensor];
    if (writer != kNoOperator && graph_.operators[writer].kind == "expand") return;
    for (const Step& step : use.forward) {
      for (int dim = 0; dim < count(step.to.dims); ++dim) {
        if (tp_in(step.from.dims[dim]) == tp_in(step.to.dims[dim]) ||
            count_role(structure_.dims[use.tensor][dim], Role::kSequence) > 0) {
          continue;
        }
        cannot_express("its tp regroups only the sequence, but {} reads {} as {}, from {}",
                       in_quotes(op.name), in_quotes(graph_.tensors[use.tensor].name),
                       text_of(step.to), text_of(step.from));
      }
    }
  }

  void check_tokens(OperatorId op, TensorId id, const Layout& layout) const {
    const std::string name = in_quotes(graph_.operators[op].name);
    const AxisSet wanted = (has_role(id, Role::kBatch) ? axes_.dp : AxisSet()) |
                           (has_role(id, Role::kSequence) ? axes_.cp : AxisSet());
    if (!split_axes(layout).includes(wanted)) {
      cannot_express("its dp and cp split every activation, but {} has the layout {}", name,
                     text_of(layout));
    }
    const bool sequence_parallel = plan_.degrees.sequence_parallel;
    bool differs = sequence_parallel && rules_[op].work.kernel == Kernel::kStreaming &&
                   has_role(id, Role::kSequence) &&
                   !(split_axes(layout) | layout.pending).includes(axes_.tp);
    for (int dim = 0; dim < count(layout.dims); ++dim) {
      const Parts& parts = structure_.dims[id][dim];
      const bool may_split = count_role(parts, Role::kFeature) > 0 ||
                             (sequence_parallel && count_role(parts, Role::kSequence) > 0);
      differs = differs || (!may_split && !tp_in(layout.dims[dim]).empty());
    }
    if (differs) {
      cannot_express("its sequence parallelism is on or off throughout, but {} has the layout {}",
                     name, text_of(layout));
    }
  }

  // Several tables' rows may be added before their sum is settled.
  void check_sum(OperatorId id, const Layout& layout) const {
    const Operator& op = graph_.operators[id];
    const Kernel kernel = rules_[id].work.kernel;
    const auto is_looked_up = [&](TensorId input) {
      return producers_[input] != kNoOperator &&
             rules_[producers_[input]].work.kernel == Kernel::kLookup;
    };
    if ((layout.pending & axes_.tp).empty() || kernel == Kernel::kMatmul ||
        kernel == Kernel::kLookup || rules_[id].is_loss ||
        std::ranges::all_of(op.inputs, is_looked_up)) {
      return;
    }
    cannot_express("it settles each sum over tp at once, but {} has the layout {}",
                   in_quotes(op.name), text_of(layout));
  }

  const Plan& plan_;
  const Graph& graph_;
  RoleAxes axes_;
  std::vector<OperatorId> producers_;
  std::vector<Rule> rules_;
  Structure structure_;
  std::optional<ContextExchange> exchange_;
};

}  // namespace

ContextExchange check_classic_operators(const Plan& plan, const RoleAxes& axes) {
  ClassicOperators operators(plan, axes);
  for (const Stage& stage : plan.stages) {
    for (const Block& block : stage.blocks) operators.check(block);
  }
  return operators.exchange();
}

}  // namespace shardplan
