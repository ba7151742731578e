#include "planner/search/storage_options.h"

#include "base/errors.h"
#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/search/target_layouts.h"

namespace shardplan {
namespace {

// Adds the options for one use of a parameter.
struct OptionWriter {
  std::vector<StorageOption>& options;
  const Mesh& mesh;
  const Tensor& parameter;
  const TargetLimits& limits;
  int use = 0;
  const Placement& placement;
  bool trained = false;
  bool pinned = false;

  void add(const Layout& stored, const Layout& gradient, const Layout& optimizer, int zero,
           bool classic) {
    const AxisSet pending = trained ? placement.gradient.pending - split_axes(gradient) : AxisSet();
    const Storage storage = {{stored, with_pending(gradient, pending)}, optimizer, zero, zero == 3};
    options.push_back({storage, use, placement.value, classic});
  }

  void add_fully_sharded(const Layout& sharded, bool classic) {
    add(sharded, sharded, sharded, 3, classic);
    add(sharded, sharded, sharded, 3, false);
    options.back().storage.regather = false;
  }

  // Cuts the dimension that wastes least, the first among equals, of those that the target can.
  std::optional<Layout> spread_over(const Layout& base, AxisSet axes) const {
    const Shape& shape = parameter.shape;
    std::optional<Layout> best;
    for (int dim = 0; dim < count(shape); ++dim) {
      Layout spread = base;
      for (const AxisId axis : axes) spread.dims[dim].push_back(cut_along(mesh.matrix, axis));
      if (!can_shard(limits, mesh, parameter, base, spread)) continue;
      if (!best || largest_shard_elements(shape, spread) < largest_shard_elements(shape, *best)) {
        best = std::move(spread);
      }
    }
    return best;
  }

  void add_stages(const Layout& base, AxisSet axes, bool classic) {
    const std::optional<Layout> sharded = spread_over(base, axes);
    if (!sharded) return;
    if (trained) add(base, base, *sharded, 1, classic);
    if (trained) add(base, *sharded, *sharded, 2, classic);
    if (!pinned) add_fully_sharded(*sharded, classic);
  }

  void add_all(const Layout& base) {
    const Layout& used = placement.value;
    // Experts are used as they are split over ep, so only a pin makes a sharded base.
    const AxisSet added = split_axes(base) - split_axes(used);
    if (pinned && !(limits.shards_first_dim ? added : added & set_of(mesh.dp)).empty()) {
      if (can_shard(limits, mesh, parameter, used, base)) add_fully_sharded(base, true);
      return;
    }
    if (!can_hold(limits, parameter, base)) return;
    if (limits.shards_first_dim && base.dims != used.dims) return;
    add(base, base, base, 0, true);
    const AxisSet shard = mesh.shard - split_axes(base) - used.pending;
    const AxisSet copies = set_of(mesh.tp) - split_axes(base) - used.pending;
    if (!shard.empty()) add_stages(base, shard, true);
    if (!copies.empty()) add_stages(base, shard | copies, false);
  }
};

}  // namespace

std::vector<StorageOption> storage_options(const Mesh& mesh, const Tensor& parameter,
                                           const std::vector<Placement>& uses,
                                           const std::optional<Layout>& pinned,
                                           const TargetLimits& limits) {
  const Layout whole = whole_layout(count(parameter.shape));
  const bool trained = parameter.needs_gradient && !uses.empty();
  std::vector<StorageOption> options;
  int index = 0;
  for (const Placement& use : uses.empty() ? std::vector<Placement>{{whole, whole}} : uses) {
    OptionWriter{options, mesh, parameter, limits, index++, use, trained, pinned.has_value()}
        .add_all(pinned.value_or(with_pending(use.value, {})));
  }
  if (options.empty()) {
    refuse("pin: {} cannot store {} as {} on the mesh {}", limits.name, in_quotes(parameter.name),
           to_text(pinned.value_or(whole), mesh.matrix), to_text(mesh.matrix));
  }
  return options;
}

StorageOption loaded_storage(const Mesh& mesh, const Tensor& tensor) {
  Layout layout = whole_layout(count(tensor.shape));
  if (tensor.batch_dim) {
    for (const AxisId axis : mesh.dp) {
      layout.dims[*tensor.batch_dim].push_back(cut_along(mesh.matrix, axis));
    }
  }
  return {.storage = {{layout, layout}, layout}};
}

}  // namespace shardplan
