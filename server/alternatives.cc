#include "server/alternatives.h"

#include <algorithm>
#include <array>

#include "base/within.h"
#include "device_matrix/shards.h"
#include "planner/explain/detail.h"
#include "planner/explain/hidden_batch.h"
#include "planner/explain/runners_up.h"
#include "planner/explain/why_not.h"
#include "server/enums.h"
#include "server/estimate_messages.h"
#include "server/halo_messages.h"
#include "server/job_messages.h"
#include "server/plan_messages.h"
#include "server/planning.h"
#include "server/planning_input.h"
#include "server/wire.h"

namespace shardplan {
namespace {

constexpr std::array kStandings = {
    std::pair(Standing::kUnsupported, v1::STANDING_UNSUPPORTED),
    std::pair(Standing::kPinnedOut, v1::STANDING_PINNED_OUT),
    std::pair(Standing::kOverLimit, v1::STANDING_OVER_LIMIT),
    std::pair(Standing::kSlower, v1::STANDING_SLOWER),
    std::pair(Standing::kAsFast, v1::STANDING_AS_FAST),
    std::pair(Standing::kNotClassic, v1::STANDING_NOT_CLASSIC),
    std::pair(Standing::kFaster, v1::STANDING_FASTER),
};

// Turns a detail's ids into the names that its plan gives them.
class DetailWriter {
 public:
  explicit DetailWriter(const Plan& plan) : graph_(plan.graph), matrix_(plan.device_matrix) {}

  v1::Detail write(const Detail& detail) const {
    v1::Detail message;
    message.set_name(detail.named.name);
    message.set_is_parameter(detail.named.is_parameter);
    message.set_repeats(detail.repeats);
    if (detail.named.op != kNoOperator) {
      message.set_op(graph_.operators[detail.named.op].name);
      message.set_kind(graph_.operators[detail.named.op].kind);
    }
    message.set_rule(detail.rule);
    for (const OperatorId op : detail.other_readers) {
      message.add_other_readers(graph_.operators[op].name);
    }
    fill(message.mutable_positions(), detail.positions);
    *message.mutable_chosen() = write(detail.chosen);
    for (const Alternative& alternative : detail.alternatives) {
      *message.add_alternatives() = write(alternative, detail.chosen.estimate);
    }
    message.set_unlisted(detail.unlisted);
    return message;
  }

 private:
  template <typename Repeated, typename Values>
  void fill_on_matrix(Repeated* field, const Values& values) const {
    fill(field, values, [&](const auto& value) { return to_message(value, matrix_); });
  }

  v1::ChosenOperand write(const ChosenOperand& operand) const {
    const Tensor& tensor = graph_.tensors[operand.tensor];
    v1::ChosenOperand message;
    message.set_tensor(tensor.name);
    fill(message.mutable_shape(), tensor.shape);
    message.set_dtype(std::string(dtype_name(tensor.dtype)));
    message.set_layout(to_text(operand.layout, matrix_));
    fill(message.mutable_shard_shape(), largest_shard_shape(tensor.shape, operand.layout));
    fill_on_matrix(message.mutable_forward(), operand.forward);
    fill_on_matrix(message.mutable_backward(), operand.backward);
    return message;
  }

  v1::ChosenStorage write(const ChosenStorage& storage) const {
    const StoredParameter& held = storage.parameter;
    v1::ChosenStorage message;
    v1::StoredParameter& parameter = *message.mutable_parameter();
    parameter.set_tensor(graph_.tensors[held.tensor].name);
    parameter.set_stored(to_text(held.stored, matrix_));
    parameter.set_gradient(to_text(held.gradient, matrix_));
    parameter.set_optimizer(to_text(held.optimizer, matrix_));
    fill_on_matrix(parameter.mutable_sync(), held.sync);
    fill_on_matrix(parameter.mutable_update(), held.update);
    parameter.set_zero(held.zero);
    message.set_stays_gathered(storage.stays_gathered);
    return message;
  }

  v1::Choice write(const Choice& choice) const {
    const auto written = [&](const auto& part) { return write(part); };
    v1::Choice message;
    fill(message.mutable_inputs(), choice.inputs, written);
    fill(message.mutable_outputs(), choice.outputs, written);
    fill_on_matrix(message.mutable_exchanges(), choice.exchanges);
    fill_on_matrix(message.mutable_halos(), choice.halos);
    if (const std::optional<Dispatch>& dispatch = choice.dispatch) {
      fill(message.mutable_dispatch()->mutable_axes(), axis_names(matrix_, dispatch->axes));
      message.mutable_dispatch()->set_bytes(dispatch->bytes);
    }
    fill(message.mutable_parameters(), choice.parameters, written);
    *message.mutable_estimate() = to_message(choice.estimate);
    return message;
  }

  v1::Alternative write(const Alternative& alternative, const Estimate& own) const {
    const Estimate& estimate = alternative.choice.estimate;
    v1::Alternative message;
    *message.mutable_choice() = write(alternative.choice);
    message.set_extra_seconds(estimate.step_seconds - own.step_seconds);
    message.set_extra_bytes(estimate.peak_memory_bytes - own.peak_memory_bytes);
    message.set_standing(to_wire(kStandings, alternative.standing));
    message.set_barred_by(alternative.barred_by);
    if (alternative.pin) *message.mutable_pin() = to_message(*alternative.pin);
    return message;
  }

  const Graph& graph_;
  const DeviceMatrix& matrix_;
};

v1::WhyNot write_why_not(const WhyNot& answer, const std::stop_token& stop) {
  v1::WhyNot message;
  if (answer.plan) {
    *message.mutable_warnings() = validated_message(*answer.plan, stop).warnings();
    *message.mutable_plan() = summary_of(*answer.plan, stop);
  } else {
    message.set_refusal(answer.refusal);
  }
  *message.mutable_pins() = to_message(answer.pins);
  *message.mutable_lifted() = to_message(answer.lifted);
  return message;
}

v1::RunnerUp write_runner_up(const RunnerUp& runner_up) {
  v1::RunnerUp message;
  *message.mutable_degrees() = to_message(runner_up.degrees);
  message.set_classic(runner_up.classic);
  *message.mutable_estimate() = to_message(runner_up.estimate);
  *message.mutable_pins() = to_message(runner_up.pins);
  return message;
}

}  // namespace

void add_alternatives(const v1::ExplainRequest& request, const SavedPlan& saved,
                      const Decisions& decisions, const std::stop_token& stop,
                      v1::Explanation& explanation) {
  const SearchOptions options = {.threads = read_threads(request.threads()), .stop = stop};
  const Plan& plan = saved.plan;
  const Pins own = within("the plan's pins", [&] { return from_message(saved.pins); });
  if (!request.detail().empty()) {
    *explanation.mutable_detail() = DetailWriter(plan).write(within("detail (--detail)", [&] {
      return detail_of(plan, decisions, own, request.detail(), stop);
    }));
  }
  const bool with_runners_up = request.with_runners_up() || request.with_html();
  if (!request.has_why_not() && !with_runners_up) return;
  const Graph graph = graph_to_plan_again(plan, saved.batch_dims);
  if (request.has_why_not()) {
    const WhyNot answer = within("why_not (--why-not)", [&] {
      return why_not(graph, plan.job, own, from_message(request.why_not()), options);
    });
    *explanation.mutable_why_not() = write_why_not(answer, stop);
  }
  if (with_runners_up) {
    fill(explanation.mutable_runners_up(), runners_up(graph, plan, own.target, options),
         write_runner_up);
  }
}

}  // namespace shardplan
