#include "planner/export/mindspore/runs.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/tensor_map.h"

namespace shardplan {
namespace {

// Of all dimensions, the outermost first.
std::vector<AxisRun> sorted_runs(const DimRuns& dims) {
  std::vector<AxisRun> all;
  for (const AxisRuns& runs : dims) all.insert(all.end(), runs.begin(), runs.end());
  std::ranges::sort(all, std::greater());
  return all;
}

}  // namespace

void append_run(AxisRuns& runs, AxisRun run) {
  if (run.size == 1) return;
  if (runs.empty() || runs.back().stride != run.extent()) {
    runs.push_back(run);
    return;
  }
  runs.back() = {run.stride, runs.back().size * run.size};
}

int64_t parts_of(const AxisRuns& runs) {
  int64_t parts = 1;
  for (const AxisRun& run : runs) parts *= run.size;
  return parts;
}

AxisRuns runs_of(const Cuts& cuts, const DeviceMatrix& matrix) {
  AxisRuns runs;
  for (const Cut& cut : cuts) {
    if (!cut.is_local()) append_run(runs, {stride_of(matrix, cut.axis), cut.parts});
  }
  return runs;
}

DimRuns runs_of(const Layout& layout, const DeviceMatrix& matrix) {
  DimRuns dims;
  dims.reserve(layout.dims.size());
  for (const Cuts& cuts : layout.dims) dims.push_back(runs_of(cuts, matrix));
  return dims;
}

AxisRuns copy_runs(const DimRuns& dims, int64_t devices) {
  AxisRuns copies;
  int64_t above = devices;
  for (const AxisRun& run : sorted_runs(dims)) {
    append_run(copies, {run.extent(), above / run.extent()});
    above = run.stride;
  }
  append_run(copies, {1, above});
  return copies;
}

std::optional<DimRuns> optimizer_sharded(DimRuns dims, int64_t devices, int64_t size) {
  if (size == 1) return dims;
  AxisRuns group = copy_runs(dims, devices);
  for (AxisRun& run : std::views::reverse(group)) {
    if (std::max(size, run.size) % std::min(size, run.size) != 0) return std::nullopt;
    run.size = std::min(size, run.size);
    size /= run.size;
  }
  if (size > 1 || dims.empty()) return std::nullopt;
  for (const AxisRun& run : group) append_run(dims[0], run);
  return dims;
}

ParameterSlicing slicing_of(const DimRuns& dims, int64_t devices, int64_t shard_size) {
  const AxisRuns copies = copy_runs(dims, devices);
  DimRuns with_copies = dims;
  with_copies.push_back(copies);
  const std::vector<AxisRun> axes = sorted_runs(with_copies);
  ParameterSlicing parameter;
  for (const AxisRun& axis : axes) parameter.device_matrix.push_back(axis.size);
  if (axes.empty()) parameter.device_matrix = {1};
  for (const AxisRuns& runs : dims) {
    std::vector<int64_t>& entry = parameter.tensor_map.emplace_back();
    for (const AxisRun& run : runs) entry.push_back(axes.end() - std::ranges::find(axes, run) - 1);
    if (runs.empty()) entry = {-1};
  }
  if (shard_size > 1) {
    int64_t first_to_last = 0;
    for (const AxisRun& run : copies) first_to_last += run.stride * (run.size - 1);
    parameter.shard_step = first_to_last / std::max<int64_t>(parts_of(copies) - 1, 1);
    parameter.shard_size = shard_size;
  }
  return parameter;
}

DimRuns runs_of(const ParameterSlicing& parameter) {
  const DeviceMatrix matrix = unnamed_device_matrix(parameter.device_matrix);
  const int axes = count(matrix.axes);
  std::set<int64_t> used;
  DimRuns dims;
  for (const std::vector<int64_t>& entry : parameter.tensor_map) {
    AxisRuns& runs = dims.emplace_back();
    for (const int64_t from_right : entry) {
      if (from_right == -1) continue;
      if (from_right < 0 || from_right >= axes) {
        refuse("tensor_map has {}, but with dev_matrix {} entries run from -1 to {}", from_right,
               shape_text(parameter.device_matrix), axes - 1);
      }
      if (!used.insert(from_right).second) refuse("tensor_map has axis {} twice", from_right);
      const AxisId axis = axes - 1 - static_cast<AxisId>(from_right);
      append_run(runs, {stride_of(matrix, axis), matrix.axes[axis].size});
    }
  }
  return dims;
}

}  // namespace shardplan
