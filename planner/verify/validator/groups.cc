// The listed groups partition the devices along every set of axes that data moves along.
#include <algorithm>
#include <map>
#include <set>

#include "base/errors.h"
#include "planner/verify/validator/inspection.h"

namespace shardplan {
namespace {

void note_collectives(std::set<AxisSet>& used, const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    if (is_collective(step.kind)) used.insert(step.axes);
  }
}

void note_inner_traffic(std::set<AxisSet>& used, const Instruction& instruction) {
  for (const Exchange& exchange : instruction.exchanges) used.insert(exchange.axes);
  if (instruction.dispatch) used.insert(instruction.dispatch->axes);
  for (const HaloExchange& halo : instruction.halos) {
    if (halo.bytes > 0) used.insert(split_axes(halo.split.cuts));
  }
}

std::set<AxisSet> axes_with_traffic(const Stage& stage) {
  std::set<AxisSet> used;
  for (const Block& block : stage.blocks) {
    for (const Use& use : block.uses) {
      note_collectives(used, use.forward);
      note_collectives(used, use.backward);
    }
    for (const Instruction& instruction : block.instructions) note_inner_traffic(used, instruction);
  }
  for (const StoredParameter& parameter : stage.parameters) {
    note_collectives(used, parameter.sync);
    note_collectives(used, parameter.update);
  }
  for (const Result& result : stage.results) note_collectives(used, result.steps);
  return used;
}

// The positions whose coordinates are 0 along all other axes, rising. Any position is one of these
// for `axes` plus one for the others.
std::vector<int64_t> positions_spanned(const DeviceMatrix& matrix, AxisSet axes) {
  std::vector<int64_t> positions = {0};
  int64_t stride = 1;
  for (AxisId axis = count(matrix.axes) - 1; axis >= 0; --axis) {
    const int64_t size = matrix.axes[axis].size;
    const int64_t inner = count(positions);
    for (int64_t index = inner; axes.contains(axis) && index < inner * size; ++index) {
      positions.push_back(positions[index - inner] + stride);
    }
    stride *= size;
  }
  return positions;
}

void check_members(Inspection& inspection, const Group& group, int64_t start,
                   const std::vector<int64_t>& offsets) {
  const FaultPlace place = {"group", group.name};
  if (group.ranks.size() != offsets.size()) {
    inspection.fault(place, "it has {} members, but a group along {} has {}", group.ranks.size(),
                     inspection.text(group.axes), offsets.size());
    return;
  }
  for (int member = 0; member < count(offsets); ++member) {
    const Rank due = rank_at(inspection.plan.device_matrix, start + offsets[member]);
    if (group.ranks[member] == due) continue;
    inspection.fault(place, "member {} is rank {}, but along {} from rank {} it must be rank {}",
                     member, group.ranks[member], inspection.text(group.axes), group.ranks.front(),
                     due);
    return;
  }
  if (const std::string name = group_name(group.ranks); group.name != name) {
    inspection.fault(place, "its members give it the name {}", name);
  }
}

void check_partition(Inspection& inspection, AxisSet axes,
                     const std::vector<const Group*>& groups) {
  const DeviceMatrix& matrix = inspection.plan.device_matrix;
  const std::vector<int64_t> offsets = positions_spanned(matrix, axes);
  std::vector<int64_t> unclaimed(device_count(matrix), -1);  // a group's start, by its first rank
  const std::vector<int64_t> starts = positions_spanned(matrix, all_axes(matrix) - axes);
  for (const int64_t start : starts) unclaimed[rank_at(matrix, start)] = start;
  for (const Group* group : groups) {
    throw_if_stopped(inspection.stop);
    const Rank first = group->ranks.empty() ? -1 : group->ranks.front();
    if (is_index_into(unclaimed, first) && unclaimed[first] >= 0) {
      check_members(inspection, *group, std::exchange(unclaimed[first], -1), offsets);
    } else {
      inspection.fault({"group", group->name},
                       "it is listed twice, or does not begin as a group along {} does",
                       inspection.text(axes));
    }
  }
  const auto lacking = std::ranges::find_if(unclaimed, [](int64_t start) { return start >= 0; });
  if (lacking != unclaimed.end()) {
    inspection.fault({"groups"}, "rank {} has none along {}; there must be {} of {} devices each",
                     lacking - unclaimed.begin(), inspection.text(axes), starts.size(),
                     offsets.size());
  }
}

}  // namespace

void check_groups(Inspection& inspection) {
  const DeviceMatrix& matrix = inspection.plan.device_matrix;
  AxisSet usable;
  for (const AxisId axis : all_axes(matrix)) {
    if (matrix.axes[axis].size > 1) usable.insert(axis);
  }
  std::map<AxisSet, std::vector<const Group*>> by_axes;
  for (const Stage& stage : inspection.plan.stages) {
    for (const AxisSet axes : axes_with_traffic(stage)) by_axes.try_emplace(axes);
  }
  if (!inspection.pipeline.empty()) by_axes.try_emplace(inspection.pipeline);
  for (const Group& group : inspection.plan.groups) {
    if (usable.includes(group.axes)) {
      by_axes[group.axes].push_back(&group);
    } else {
      inspection.fault({"group", group.name}, "it runs along {}; only {} can have groups",
                       inspection.text(group.axes), inspection.text(usable));
    }
  }
  for (const auto& [axes, groups] : by_axes) {
    if (count(inspection.faults) >= Inspection::kMostFaults) return;
    check_partition(inspection, axes, groups);
  }
}

}  // namespace shardplan
