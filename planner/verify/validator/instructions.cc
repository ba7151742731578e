// Each operator, run on the shards that it is given, yields the shards that the plan says.
#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "planner/verify/validator/factors.h"
#include "planner/verify/validator/steps.h"

namespace shardplan {
namespace {

// An instruction, with the cuts that its layouts give its factors.
struct CutOperator {
  const Block& block;
  const Instruction& instruction;
  const Rule& rule;
  FaultPlace place;
  std::vector<Cuts> factors;
  AxisSet split;       // the axes that cut any factor
  AxisSet summed;      // those that cut a reduced or looked-up one, unless tokens travel along them
  AxisSet dispatched;  // those that cut both experts and tokens

  const Layout& input(int index) const { return block.uses[instruction.inputs[index].use].layout; }
};

// Along an axis that cuts no factor, devices hold copies or, for a linear set, parts of a sum.
void check_passing_sums(Inspection& inspection, const CutOperator& op, AxisSet passing) {
  for (const AxisId axis : passing) {
    std::vector<int> pending;
    for (int input = 0; input < count(op.rule.inputs); ++input) {
      if (op.input(input).pending.contains(axis)) pending.push_back(input);
    }
    const auto is_pending_set = [&](const std::vector<int>& set) {
      return std::ranges::is_permutation(set, pending);
    };
    if (std::ranges::any_of(op.rule.linear_sets, is_pending_set)) continue;
    inspection.fault(op.place,
                     "its output {} has a sum pending along {}, on inputs {}; one passes only if "
                     "it is on exactly one of the sets {}",
                     inspection.text(op.instruction.outputs.front()),
                     inspection.text(AxisSet{axis}), pending, op.rule.linear_sets);
  }
}

void check_pending_sums(Inspection& inspection, const CutOperator& op) {
  const AxisSet passing = op.instruction.outputs.front().pending - op.split;
  const auto expect = [&](const FaultPlace& place, const Layout& layout, AxisSet pending,
                          std::string_view because) {
    if (layout.pending == pending) return;
    inspection.fault(place, "it is {}, but must be {}, because {}", inspection.text(layout),
                     inspection.text(with_pending(layout, pending)), because);
  };
  for (int output = 0; output < count(op.rule.outputs); ++output) {
    expect(op.place.at("output", output), op.instruction.outputs[output], op.summed | passing,
           "a sum is pending where a reduced factor is cut, or where one passes through");
  }
  for (int input = 0; input < count(op.rule.inputs); ++input) {
    const Layout& layout = op.input(input);
    const bool once = std::ranges::count(op.rule.added_once, input) > 0;
    expect(op.place.at("input", input), layout,
           (layout.pending & passing) | (once ? op.summed : AxisSet()),
           once ? "it joins the sum once, not once on every rank"
                : "a sum that does not pass through must be settled first");
  }
  check_passing_sums(inspection, op, passing);
}

std::vector<Exchange> exchanges_due(const CutOperator& op) {
  std::vector<Exchange> due;
  for (const Statistic& statistic : op.rule.statistics) {
    // A step's count is of the terms of the sum: devices that share those would count them twice.
    AxisSet axes = statistic.pass == Pass::kStep ? op.summed : op.split;
    int64_t bytes = element_bytes(DType::kFloat32);
    for (const Dim& dim : statistic.dims) {
      for (const FactorId factor : dim) {
        axes = axes - split_axes(op.factors[factor]);
        bytes *= largest_shard_length(op.rule.factors[factor].size, op.factors[factor]);
      }
    }
    if (axes.empty()) continue;
    due.push_back({statistic.name, statistic.reduction, statistic.pass, axes, bytes});
  }
  return due;
}

std::vector<HaloExchange> halos_due(const Inspection& inspection, const CutOperator& op) {
  std::vector<HaloExchange> due;
  for (const Slide& slide : op.rule.slides) {
    if (op.factors[slide.input].empty()) continue;
    const Dims& dims = op.rule.inputs.front();
    const auto dim = static_cast<int>(std::ranges::find(dims, Dim{slide.input}) - dims.begin());
    const WindowedSplit split = {slide.window, op.rule.factors[slide.input].size,
                                 op.rule.factors[slide.output].size, op.factors[slide.input]};
    const Tensor& input = inspection.tensor(op.block.uses[op.instruction.inputs[0].use].tensor);
    Shape slab = largest_shard_shape(input.shape, op.input(0));
    slab[dim] = longest_halo(split);
    due.push_back({dim, split, checked_multiply(product(slab), element_bytes(input.dtype))});
  }
  return due;
}

std::string traffic_text(const Inspection& inspection, const Exchange& exchange) {
  std::string_view when = "once a step";
  if (exchange.pass == Pass::kForward) when = "in forward";
  if (exchange.pass == Pass::kBackward) when = "in backward";
  return fmt::format(
      "{} of {} along {} {}, {} bytes", exchange.reduction == Reduction::kMax ? "maximum" : "sum",
      in_quotes(exchange.statistic), inspection.text(exchange.axes), when, exchange.bytes);
}

std::string traffic_text(const Inspection& inspection, const HaloExchange& halo) {
  const Window& window = halo.split.window;
  return fmt::format(
      "dimension {} cut as {}, length {} to {}, kernel {}, stride {}, dilation {}, padding {}, {} "
      "bytes",
      halo.dim, inspection.text(halo.split.cuts), halo.split.input_length, halo.split.output_length,
      window.kernel, window.stride, window.dilation, window.pad_before, halo.bytes);
}

std::string traffic_text(const Inspection& inspection, const Dispatch& dispatch) {
  return fmt::format("tokens sent along {}, {} bytes", inspection.text(dispatch.axes),
                     dispatch.bytes);
}

template <typename Traffic>
void check_traffic(Inspection& inspection, const FaultPlace& place,
                   const std::vector<Traffic>& listed, const std::vector<Traffic>& due) {
  const auto [found, wanted] = std::ranges::mismatch(listed, due);
  if (found == listed.end() && wanted == due.end()) return;
  inspection.fault(place, "the plan has {} where there must be {}",
                   found == listed.end() ? "nothing" : traffic_text(inspection, *found),
                   wanted == due.end() ? "nothing" : traffic_text(inspection, *wanted));
}

// A token travels once for each of its choices, which input 1 lists.
void check_dispatch(Inspection& inspection, const CutOperator& op) {
  std::vector<Dispatch> listed;
  if (op.instruction.dispatch) listed.push_back(*op.instruction.dispatch);
  std::vector<Dispatch> due;
  if (!op.dispatched.empty()) {
    const std::vector<TensorId>& inputs = inspection.plan.graph.operators[op.instruction.op].inputs;
    const Tensor& tokens = inspection.tensor(inputs[0]);
    const int64_t choices = largest_shard_elements(inspection.tensor(inputs[1]).shape, op.input(1));
    due.push_back({op.dispatched,
                   checked_multiply(choices, tokens.shape.back() * element_bytes(tokens.dtype))});
  }
  check_traffic(inspection, op.place.at("dispatch"), listed, due);
}

// Devices that hold other elements draw other numbers; those with copies, or with parts of one sum,
// must draw the same.
void check_random_axes(Inspection& inspection, const CutOperator& op) {
  const AxisSet due = op.rule.random ? op.split : AxisSet();
  if (op.instruction.random_axes == due) return;
  inspection.fault(op.place, "its random streams differ along {}, but must differ along {}",
                   inspection.text(op.instruction.random_axes), inspection.text(due));
}

// Where devices do different work with copies of an operand, each finds a part of its gradient.
// Where the operand is itself a sum, each term's gradient is the whole one.
void check_operand_gradients(Inspection& inspection, const CutOperator& op,
                             std::vector<bool>& receives_gradient) {
  const bool has_backward =
      std::ranges::any_of(inspection.plan.graph.operators[op.instruction.op].outputs,
                          [&](TensorId id) { return inspection.tensor(id).needs_gradient; });
  const AxisSet working = op.split | op.instruction.outputs.front().pending;
  for (int input = 0; input < count(op.rule.inputs); ++input) {
    const Operand& operand = op.instruction.inputs[input];
    const Use& use = op.block.uses[operand.use];
    const Tensor& tensor = inspection.tensor(use.tensor);
    const FaultPlace place = op.place.at("backward steps of input", input);
    if (!has_backward || !tensor.needs_gradient) {
      if (!operand.backward.empty()) inspection.fault(place, "it has no gradient to take them");
      continue;
    }
    receives_gradient[operand.use] = true;
    if (std::ranges::any_of(operand.backward, is_collective, &Step::kind)) {
      inspection.fault(place, "they must be local; a collective belongs among its use's steps");
    }
    if (!use.gradient) continue;
    const Layout yielded =
        with_pending(use.layout, working - split_axes(use.layout) - use.layout.pending);
    check_steps(
        inspection, place, operand.backward,
        {tensor.shape, sent_gradient_bytes(inspection.plan, tensor), yielded, *use.gradient});
  }
}

// False if its layouts make no sense under its rule.
bool check_instruction(Inspection& inspection, const Block& block, const Instruction& instruction,
                       std::vector<bool>& receives_gradient) {
  const Rule& rule = inspection.rules[instruction.op];
  std::optional<std::vector<Cuts>> factors =
      check_factor_cuts(inspection, block, instruction, rule);
  if (!factors) return false;
  CutOperator op = {block, instruction, rule, inspection.operator_place(instruction.op, &block),
                    std::move(*factors)};
  for (FactorId factor = 0; factor < count(op.factors); ++factor) {
    const FactorKind kind = op.rule.factors[factor].kind;
    const AxisSet axes = split_axes(op.factors[factor]);
    op.split |= axes;
    if (kind == FactorKind::kReduced || kind == FactorKind::kLookedUp) op.summed |= axes;
    if (op.rule.factors[factor].counts_experts) {
      op.dispatched |= axes & split_axes(instruction.outputs.front());
    }
  }
  op.summed = op.summed - op.dispatched;
  check_pending_sums(inspection, op);
  check_traffic(inspection, op.place.at("exchanges"), instruction.exchanges, exchanges_due(op));
  check_traffic(inspection, op.place.at("halos"), instruction.halos, halos_due(inspection, op));
  check_dispatch(inspection, op);
  check_random_axes(inspection, op);
  check_operand_gradients(inspection, op, receives_gradient);
  return true;
}

void check_block_instructions(Inspection& inspection, const Block& block) {
  std::vector<bool> is_read(block.uses.size());
  std::vector<bool> receives_gradient(block.uses.size());
  bool understood = true;
  for (const Instruction& instruction : block.instructions) {
    for (const Operand& operand : instruction.inputs) is_read[operand.use] = true;
    understood &= check_instruction(inspection, block, instruction, receives_gradient);
  }
  for (int index = 0; understood && index < count(block.uses); ++index) {
    const Use& use = block.uses[index];
    const FaultPlace place = inspection.tensor_place(use.tensor, &block).at("use", index);
    if (!is_read[index]) {
      inspection.fault(place, "no operator reads it");
    } else if (use.gradient.has_value() != receives_gradient[index]) {
      inspection.fault(place, "{}",
                       use.gradient ? "it has a gradient layout, but no reader gives it a gradient"
                                    : "a reader gives it a gradient, so it needs a layout for one");
    }
  }
}

}  // namespace

void check_instructions(Inspection& inspection) {
  for (const Block* block : inspection.blocks) check_block_instructions(inspection, *block);
}

}  // namespace shardplan
