#include "planner/search/storage_options.h"

#include "device_matrix/shards.h"

namespace shardplan {
namespace {

// Cuts the dimension that wastes least, the first among equals. The layout must have one.
Layout spread_over(const Layout& layout, const Shape& shape, const Mesh& mesh, AxisSet axes) {
  Layout best;
  for (int dim = 0; dim < count(shape); ++dim) {
    Layout spread = layout;
    for (const AxisId axis : axes) spread.dims[dim].push_back(cut_along(mesh.matrix, axis));
    if (dim == 0 || largest_shard_elements(shape, spread) < largest_shard_elements(shape, best)) {
      best = std::move(spread);
    }
  }
  return best;
}

struct OptionList {
  std::vector<StorageOption> options;
  int use = 0;
  Layout gathered;
  AxisSet pending;  // of the gradient that the use gives

  void add(const Layout& stored, const Layout& gradient, const Layout& optimizer, int zero,
           bool classic) {
    const Placement placement = {stored, with_pending(gradient, pending - split_axes(gradient))};
    options.push_back({{placement, optimizer, zero, zero == 3}, use, gathered, classic});
  }

  void add_fully_sharded(const Layout& sharded, bool classic) {
    add(sharded, sharded, sharded, 3, classic);
    add(sharded, sharded, sharded, 3, false);
    options.back().storage.regather = false;
  }
};

}  // namespace

std::vector<StorageOption> storage_options(const Mesh& mesh, const Tensor& parameter,
                                           const std::vector<Placement>& uses,
                                           const std::optional<Layout>& pinned) {
  const Layout whole = whole_layout(count(parameter.shape));
  const bool trained = parameter.needs_gradient && !uses.empty();
  const AxisSet shard = mesh.shard ? AxisSet{*mesh.shard} : AxisSet();
  OptionList list;
  for (const Placement& use : uses.empty() ? std::vector<Placement>{{whole, whole}} : uses) {
    const Layout base = pinned.value_or(with_pending(use.value, {}));
    list.gathered = use.value;
    list.pending = trained ? use.gradient.pending : AxisSet();
    if (!(split_axes(base) & set_of(mesh.dp)).empty()) {
      list.add_fully_sharded(base, true);
    } else {
      list.add(base, base, base, 0, true);
      const AxisSet copies_in_tp = set_of(mesh.tp) - split_axes(base) - use.value.pending;
      for (const bool classic : {true, false}) {
        const AxisSet axes = classic ? shard : shard | copies_in_tp;
        if (parameter.shape.empty() || (classic ? shard : copies_in_tp).empty()) continue;
        const Layout sharded = spread_over(base, parameter.shape, mesh, axes);
        if (trained) list.add(base, base, sharded, 1, classic);
        if (trained) list.add(base, sharded, sharded, 2, classic);
        if (!pinned) list.add_fully_sharded(sharded, classic);
      }
    }
    ++list.use;
  }
  return std::move(list.options);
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
