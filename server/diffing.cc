#include "server/diffing.h"

#include "base/within.h"
#include "planner/explain/difference.h"
#include "server/saved_plan.h"
#include "server/wire.h"

namespace shardplan {
namespace {

constexpr std::array kChangeKinds = {
    std::pair(ChangeKind::kStage, v1::CHANGE_KIND_STAGE),
    std::pair(ChangeKind::kRecompute, v1::CHANGE_KIND_RECOMPUTE),
    std::pair(ChangeKind::kStoredLayout, v1::CHANGE_KIND_STORED_LAYOUT),
    std::pair(ChangeKind::kGradientLayout, v1::CHANGE_KIND_GRADIENT_LAYOUT),
    std::pair(ChangeKind::kOptimizerLayout, v1::CHANGE_KIND_OPTIMIZER_LAYOUT),
    std::pair(ChangeKind::kOutputLayout, v1::CHANGE_KIND_OUTPUT_LAYOUT),
    std::pair(ChangeKind::kForwardCollectives, v1::CHANGE_KIND_FORWARD_COLLECTIVES),
    std::pair(ChangeKind::kBackwardCollectives, v1::CHANGE_KIND_BACKWARD_COLLECTIVES),
};

v1::Change change_message(const Change& change) {
  v1::Change message;
  message.set_kind(to_wire(kChangeKinds, change.kind));
  message.set_name(change.name);
  message.set_count(change.count);
  message.set_first(change.first);
  message.set_second(change.second);
  return message;
}

}  // namespace

v1::DiffResponse answer_diff(const v1::DiffRequest& request, const std::stop_token& stop) {
  const SavedPlan first = within("the first plan", [&] {
    return read_saved_plan(request.has_first_file() ? &request.first_file() : nullptr,
                           request.has_first_plan() ? &request.first_plan() : nullptr, stop);
  });
  const SavedPlan second = within("the second plan", [&] {
    return read_saved_plan(request.has_second_file() ? &request.second_file() : nullptr,
                           request.has_second_plan() ? &request.second_plan() : nullptr, stop);
  });
  const Difference difference = difference_between(first.plan, second.plan, stop);
  v1::DiffResponse response;
  *response.mutable_first() = summary_of(first.plan, stop);
  *response.mutable_second() = summary_of(second.plan, stop);
  response.set_same(response.first().fingerprint() == response.second().fingerprint());
  fill(response.mutable_changes(), difference.changes, change_message);
  response.set_only_in_first(difference.only_in_first);
  response.set_only_in_second(difference.only_in_second);
  for (const std::string& note : first.notes) response.add_warnings("the first plan: " + note);
  for (const std::string& note : second.notes) response.add_warnings("the second plan: " + note);
  return response;
}

}  // namespace shardplan
