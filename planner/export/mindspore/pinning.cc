#include "planner/export/mindspore/pinning.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <tuple>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "planner/export/mindspore/names.h"
#include "planner/export/mindspore/output_pins.h"

namespace shardplan {
namespace {

// One stage of a mesh that the search can make.
struct NamedMesh {
  FilePins degrees;
  std::vector<std::pair<std::string_view, AxisRun>> axes;  // the outermost first, none of size 1
  AxisRun data;                                            // all of dp and cp
};

// The search makes tp two axes if it has more ranks than there are key-value heads.
int64_t ranks_over_kv_heads(const Graph& graph, int64_t tp) {
  int64_t shared = tp;
  int64_t group = 0;
  for (const Operator& op : graph.operators) {
    if (op.kind != "attention") continue;
    const auto flag = op.attributes.find("heads_first");
    const int dim = flag != op.attributes.end() && flag->second == Attribute(true) ? 1 : 2;
    const int64_t kv_heads = graph.tensors[op.inputs[1]].shape[dim];
    shared = std::gcd(shared, kv_heads);
    group = std::gcd(group, graph.tensors[op.inputs[0]].shape[dim] / kv_heads);
  }
  return shared > 1 && group % (tp / shared) == 0 ? shared : tp;
}

NamedMesh named_mesh(const FilePins& degrees, int64_t cp, int64_t kv) {
  NamedMesh mesh = {.degrees = degrees,
                    .data = {degrees.tp_outermost ? 1 : degrees.tp, degrees.dp * cp}};
  int64_t stride = degrees.dp * cp * degrees.tp;
  const auto add = [&](std::string_view name, int64_t size) {
    stride /= size;
    if (size > 1) mesh.axes.emplace_back(name, AxisRun{stride, size});
  };
  const auto add_tp = [&] {
    add(kv == degrees.tp ? "tp" : "kv", kv);
    add("group", degrees.tp / kv);
  };
  if (degrees.tp_outermost) add_tp();
  const int64_t shard = degrees.shard_degree.value_or(degrees.dp);
  add("replica", degrees.dp / shard);
  add(shard == degrees.dp ? "dp" : "shard", shard);
  add("cp", cp);
  if (!degrees.tp_outermost) add_tp();
  return mesh;
}

std::vector<NamedMesh> named_meshes(const Graph& graph, int64_t devices, int64_t cp) {
  std::vector<NamedMesh> meshes;
  for (const int64_t tp : divisors(devices / cp)) {
    const int64_t dp = devices / cp / tp;
    const int64_t kv = ranks_over_kv_heads(graph, tp);
    meshes.push_back(named_mesh({.dp = dp, .tp = tp}, cp, kv));
    if (cp > 1 || dp == 1) continue;
    if (tp > 1) meshes.push_back(named_mesh({.dp = dp, .tp = tp, .tp_outermost = true}, cp, kv));
    for (const int64_t shard : divisors(dp)) {
      if (shard == 1 || shard == dp) continue;
      meshes.push_back(named_mesh({.dp = dp, .tp = tp, .shard_degree = shard}, cp, kv));
    }
  }
  return meshes;
}

// Nothing unless each run is made of whole axes.
std::optional<std::string> layout_on(const NamedMesh& mesh, const DimRuns& dims) {
  std::vector<std::string> entries;
  for (const AxisRuns& runs : dims) {
    std::vector<std::string_view> names;
    int64_t parts = 1;
    for (const AxisRun& run : runs) {
      for (const auto& [name, axis] : mesh.axes) {
        if (axis.stride < run.stride || axis.extent() > run.extent()) continue;
        names.push_back(name);
        parts *= axis.size;
      }
    }
    if (parts != parts_of(runs)) return std::nullopt;
    entries.push_back(names.empty() ? "_" : fmt::format("{}", fmt::join(names, ".")));
  }
  return fmt::format("{}", fmt::join(entries, ","));
}

bool is_split_over(const DimRuns& dims, AxisRun axes) {
  return axes.size > 1 && std::ranges::any_of(dims, [&](const AxisRuns& runs) {
           return std::ranges::any_of(runs, [&](const AxisRun& run) {
             return run.stride < axes.extent() && axes.stride < run.extent();
           });
         });
}

// How well a mesh suits the files; the least is the best.
struct MeshFit {
  std::vector<std::string> impossible;  // a parameter for each split that the mesh lacks
  int read_over_data = 0;               // splits that would only be kept in storage
  int other_batch_splits = 0;           // operators whose batch is not split dp ways
  const NamedMesh* mesh = nullptr;

  auto rank() const {
    const FilePins& degrees = mesh->degrees;
    return std::tuple(impossible.size(), read_over_data, other_batch_splits, degrees.tp_outermost,
                      degrees.shard_degree.has_value(), degrees.tp);
  }
};

std::vector<MeshFit> fits_of(const std::vector<NamedMesh>& meshes, const WantedSplits& wanted,
                             const Graph& graph) {
  std::map<std::pair<DimRuns, DimRuns>, TensorId> distinct;
  for (const auto& [id, parameter] : wanted.parameters) {
    distinct.try_emplace({parameter.read, parameter.held}, id);
  }
  std::map<int64_t, int> batch_splits;
  for (const auto& [id, node] : wanted.nodes) {
    if (!node.counts.empty() && node.counts[0].size() > 1) ++batch_splits[node.counts[0][0]];
  }
  std::vector<MeshFit> fits;
  for (const NamedMesh& mesh : meshes) {
    MeshFit& fit = fits.emplace_back(MeshFit{.mesh = &mesh});
    for (const auto& [splits, id] : distinct) {
      if (!layout_on(mesh, splits.first) || !layout_on(mesh, splits.second)) {
        fit.impossible.push_back(graph.tensors[id].name);
      }
      if (is_split_over(splits.first, mesh.data)) ++fit.read_over_data;
    }
    fit.other_batch_splits = count(wanted.nodes) - batch_splits[mesh.degrees.dp];
  }
  std::ranges::stable_sort(fits, {}, &MeshFit::rank);
  return fits;
}

NamedMesh best_mesh(const WantedSplits& wanted, const Graph& graph, const GivenDegrees& given) {
  if (wanted.stage_devices % given.cp != 0) {
    refuse("a stage has {} devices, which conflicts with cp {}", wanted.stage_devices, given.cp);
  }
  const std::vector<NamedMesh> meshes = named_meshes(graph, wanted.stage_devices, given.cp);
  const std::vector<MeshFit> fits = fits_of(meshes, wanted, graph);
  const MeshFit& best = fits.front();
  if (!best.impossible.empty()) {
    refuse(
        "no mesh of dp and tp has the splits of all parameters; the nearest, dp {} and tp {}, "
        "lacks those of {}",
        best.mesh->degrees.dp, best.mesh->degrees.tp, some_names(best.impossible));
  }
  for (const MeshFit& fit : fits) {
    if (!fit.impossible.empty() || fit.read_over_data > best.read_over_data) break;
    const FilePins& degrees = fit.mesh->degrees;
    const int64_t shard = degrees.shard_degree.value_or(degrees.dp);
    if (given.dp.value_or(degrees.dp) == degrees.dp &&
        given.tp.value_or(degrees.tp) == degrees.tp &&
        (given.shard_degree <= 1 || given.shard_degree == shard) &&
        degrees.dp <= given.global_batch) {
      return *fit.mesh;
    }
  }
  const FilePins& degrees = best.mesh->degrees;
  refuse(
      "the splits need dp {}, tp {} and shard_degree {}, which conflicts with the pinned "
      "degrees or the global batch",
      degrees.dp, degrees.tp, degrees.shard_degree.value_or(degrees.dp));
}

// A glob for this name alone, or for it with any number in the place of each of its own.
std::string glob_for(std::string_view name, bool any_number) {
  std::string glob;
  for (const char letter : name) {
    if (any_number && std::isdigit(static_cast<unsigned char>(letter)) != 0) {
      if (!glob.ends_with("[0-9]*")) glob += "[0-9]*";
      continue;
    }
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) glob += '\\';
    glob += letter;
  }
  return glob;
}

// Layers that share their pins are searched once, so like names get one pin where that is exact.
std::vector<std::pair<std::string, std::string>> globs_for(
    const std::map<TensorId, std::string>& layouts, const Graph& graph) {
  std::map<std::string, std::vector<TensorId>> families;
  for (const auto& [id, layout] : layouts) {
    families[glob_for(graph.tensors[id].name, true)].push_back(id);
  }
  std::vector<std::pair<std::string, std::string>> pins;
  for (const auto& family : families) {
    const std::string& glob = family.first;
    const std::vector<TensorId>& ids = family.second;
    const std::string& layout = layouts.at(ids[0]);
    const auto is_named = [&](const auto& item) { return matches_glob(glob, item.name); };
    const auto is_other = [&](const Operator& op) {
      return is_named(op) && std::ranges::find(ids, op.outputs[0]) == ids.end();
    };
    const auto is_alike = [&](TensorId id) { return layouts.at(id) == layout; };
    if (ids.size() > 1 && std::ranges::all_of(ids, is_alike) &&
        std::ranges::count_if(graph.tensors, is_named) == count(ids) &&
        std::ranges::none_of(graph.operators, is_other)) {
      pins.emplace_back(glob, layout);
      continue;
    }
    for (const TensorId id : ids) {
      pins.emplace_back(glob_for(graph.tensors[id].name, false), layouts.at(id));
    }
  }
  return pins;
}

// A file does not say its optimizer level. Stored as it is held, a parameter has the file's slices
// whatever the search does; and ZeRO 0 keeps those that are not sharded so.
std::optional<int> zero_for(const WantedSplits& wanted, const Graph& graph,
                            const GivenDegrees& degrees) {
  const std::optional<int> given = degrees.zero;
  std::vector<std::string> sharded;
  bool has_whole = false;
  for (const auto& [id, parameter] : wanted.parameters) {
    if (parameter.counts_only) continue;
    if (parameter.held != parameter.read) sharded.push_back(graph.tensors[id].name);
    has_whole =
        has_whole || (parameter.held == parameter.read && graph.tensors[id].needs_gradient &&
                      !copy_runs(parameter.read, wanted.stage_devices).empty());
  }
  if ((given == 0 || degrees.shard_degree == 1) && !sharded.empty()) {
    refuse("the optimizer shards {}, which conflicts with {}", some_names(sharded),
           given == 0 ? "zero 0" : "shard_degree 1");
  }
  if (given > 0 && has_whole && sharded.empty()) {
    refuse("the optimizer shards nothing, which conflicts with zero {}", given.value_or(0));
  }
  return has_whole && given.value_or(3) == 3 ? 0 : given;
}

}  // namespace

FilePins pins_for(const WantedSplits& wanted, const Graph& graph, const GivenDegrees& given) {
  const NamedMesh mesh = best_mesh(wanted, graph, given);
  const bool stores_shards = given.zero.value_or(3) == 3;
  std::map<TensorId, std::string> layouts;
  for (const auto& [id, parameter] : wanted.parameters) {
    layouts[id] = layout_on(mesh, stores_shards ? parameter.held : parameter.read).value_or("");
  }
  FilePins pins = mesh.degrees;
  pins.zero = zero_for(wanted, graph, given);
  pins.layouts = globs_for(layouts, graph);
  if (given.cp == 1) {
    const int64_t kv = ranks_over_kv_heads(graph, pins.tp);
    pins.outputs = globs_for(output_layouts(wanted, graph, pins.dp, pins.tp, kv), graph);
  }
  return pins;
}

}  // namespace shardplan
