// Splits without the names of axes, so that layouts on two device matrices can be compared.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "device_matrix/layout.h"
#include "planner/export/mindspore/strategy_file.h"

namespace shardplan {

// Neighbouring axes, taken as one: device d of a stage has the coordinate d / stride % size.
struct AxisRun {
  int64_t stride = 1;
  int64_t size = 1;
  int64_t extent() const { return stride * size; }
  auto operator<=>(const AxisRun&) const = default;
};

// Major first, none of size 1, and no two that could be one. So equal splits have equal runs.
using AxisRuns = std::vector<AxisRun>;

// For each dimension of a tensor.
using DimRuns = std::vector<AxisRuns>;

void append_run(AxisRuns& runs, AxisRun run);
int64_t parts_of(const AxisRuns& runs);

// Local cuts are left out.
AxisRuns runs_of(const Cuts& cuts, const DeviceMatrix& matrix);
DimRuns runs_of(const Layout& layout, const DeviceMatrix& matrix);

// Along which the devices of a stage hold copies.
AxisRuns copy_runs(const DimRuns& dims, int64_t devices);

// The tensor once the optimizer has sharded it: dimension 0 of each slice is divided among `size`
// consecutive holders of it. Nothing if those are not whole axes.
std::optional<DimRuns> optimizer_sharded(DimRuns dims, int64_t devices, int64_t size);

// With the fewest axes. `shard_size` is 1 for no optimizer sharding.
ParameterSlicing slicing_of(const DimRuns& dims, int64_t devices, int64_t shard_size);

// Before optimizer sharding. Throws BadInput for a map that does not suit its device matrix.
DimRuns runs_of(const ParameterSlicing& parameter);

}  // namespace shardplan
