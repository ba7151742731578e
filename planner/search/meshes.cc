#include "planner/search/meshes.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "planner/plan/staging.h"
#include "planner/search/target_meshes.h"

namespace shardplan {
namespace {

// Up to this many shard degrees are all tried. Of more, each is at least twice the last.
constexpr int kMostShardDegrees = 12;

// Sizes that leave the last micro-batch short are tried at this spacing.
constexpr double kShortSizeRatio = 1.25;

// Unless it is pinned, context parallelism leaves each rank at least this much of the sequence.
constexpr int64_t kShortestContext = 2048;

// Each further one adds transfers and activations in flight, for ever less of a bubble.
constexpr int kMostVirtualStages = 8;

// With more ranks than key-value heads, tp is two axes: one over those heads, one within each
// group.
std::vector<Axis> tp_axes(const Model& model, int64_t tp) {
  int64_t shared = tp;
  int64_t group = 0;
  for (const Rule& rule : model.rules) {
    const auto heads = std::ranges::find_if(rule.factors, &Factor::counts_heads);
    if (heads == rule.factors.end()) continue;
    shared = std::gcd(shared, heads[0].size);
    group = std::gcd(group, heads[1].size);
  }
  if (shared == 1 || shared == tp || group % (tp / shared) != 0) return {{"tp", tp}};
  return {{"kv", shared}, {"group", tp / shared}};
}

std::vector<Axis> dp_axes(MeshShape shape, int64_t shard_degree) {
  if (shape.ep == 1 && (shard_degree == 1 || shard_degree == shape.dp)) return {{"dp", shape.dp}};
  const int64_t sharded = std::max(shard_degree, shape.ep);
  std::vector<Axis> axes = {
      {"replica", shape.dp / sharded}, {"shard", sharded / shape.ep}, {"ep", shape.ep}};
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  return axes;
}

// Returns the new axes that have more than one device.
std::vector<AxisId> add_role(Mesh& mesh, std::string name, const std::vector<Axis>& axes) {
  AxisRole& role = mesh.roles.emplace_back(AxisRole{std::move(name)});
  for (const Axis& axis : axes) {
    role.axes.push_back(count(mesh.matrix.axes));
    mesh.matrix.axes.push_back(axis);
  }
  return axes.front().size > 1 ? role.axes : std::vector<AxisId>();
}

Mesh mesh_for(const Model& model, MeshShape shape, int64_t shard_degree) {
  Mesh mesh = {.pp = shape.pp};
  add_role(mesh, "pp", {{"pp", shape.pp}});
  if (shape.tp_outermost) mesh.tp = add_role(mesh, "tp", tp_axes(model, shape.tp));
  mesh.dp = add_role(mesh, "dp", dp_axes(shape, shard_degree));
  if (shape.ep > 1) {
    mesh.ep = mesh.dp.back();
    mesh.roles.push_back({"ep", {mesh.dp.back()}});
  }
  if (shape.cp > 1) mesh.cp = add_role(mesh, "cp", {{"cp", shape.cp}});
  if (!shape.tp_outermost) mesh.tp = add_role(mesh, "tp", tp_axes(model, shape.tp));
  if (shard_degree > 1 || shape.dp == 1) {
    mesh.shard = set_of(mesh.dp) | set_of(mesh.cp);
    if (shard_degree < shape.dp) mesh.shard = mesh.shard - AxisSet{mesh.dp.front()};
  }
  return mesh;
}

int64_t samples_in_micro_batch(const Subject& subject, MeshShape shape, int64_t micro_batch) {
  return std::min(subject.job.global_batch, shape.dp * micro_batch);
}

// The divisors; and where those are far apart, as a prime's are, sizes that nearly divide.
std::vector<int64_t> sizes_to_try(int64_t samples) {
  std::vector<int64_t> sizes;
  int64_t divisor = 1;
  for (int64_t size = 1; size < samples; size = ceil_div(samples, ceil_div(samples, size) - 1)) {
    if (samples % size == 0) divisor = size;
    const bool fills_gap =
        size >= 2 * divisor &&
        static_cast<double>(size) >= kShortSizeRatio * static_cast<double>(sizes.back());
    if (size == divisor || fills_gap) sizes.push_back(size);
  }
  sizes.push_back(samples);
  return sizes;
}

// Virtual stages need a number of micro-batches that pp divides. If no size gives one, this adds
// the least that does.
void add_size_that_interleaves(std::vector<int64_t>& sizes, int64_t samples, int64_t pp) {
  const auto interleaves = [&](int64_t size) { return ceil_div(samples, size) % pp == 0; };
  if (std::ranges::any_of(sizes, interleaves)) return;
  for (int64_t size = 2; ceil_div(samples, size) >= pp;
       size = ceil_div(samples, ceil_div(samples, size) - 1)) {
    if (!interleaves(size)) continue;
    sizes.insert(std::ranges::upper_bound(sizes, size), size);
    return;
  }
}

void check_batch_suffices(const Pins& pins, int64_t batch) {
  if (pins.shard_degree > batch) {
    refuse("shard_degree: {} needs as many data-parallel ranks, but the global batch is {}",
           pins.shard_degree.value_or(0), batch);
  }
  if (pins.ep > batch) {
    refuse("ep: {} needs as many data-parallel ranks, but the global batch is {}",
           pins.ep.value_or(0), batch);
  }
  if (pins.micro_batch > batch) {
    refuse("micro_batch: {} is more than the global batch of {}", pins.micro_batch.value_or(0),
           batch);
  }
}

// The pin if it divides `total`, or else the divisors that are worth trying.
template <typename Worth>
std::vector<int64_t> degrees_to_try(std::optional<int64_t> pin, int64_t total, Worth worth) {
  std::vector<int64_t> degrees = divisors(total);
  std::erase_if(degrees, [&](int64_t degree) { return pin ? degree != pin : !worth(degree); });
  return degrees;
}

// A stage's devices fill whole nodes, or lie within one.
std::vector<int64_t> pipeline_depths(const Subject& subject) {
  const Cluster& cluster = subject.job.cluster;
  const int64_t virtual_stages = subject.pins.virtual_stages.value_or(1);
  return degrees_to_try(subject.pins.pp, device_count(cluster), [&](int64_t pp) {
    if (pp == 1) return virtual_stages == 1;
    const int64_t ranks = device_count(cluster) / pp;
    if (subject.any_mesh) return pp * virtual_stages <= block_count(subject.model);
    return pp * virtual_stages <= layer_count(subject.model) &&
           (ranks % cluster.devices_per_node == 0 || cluster.devices_per_node % ranks == 0);
  });
}

std::vector<int64_t> context_degrees(const Subject& subject, int64_t ranks) {
  const int64_t shortest = subject.any_mesh ? 1 : kShortestContext;
  return degrees_to_try(subject.pins.cp, ranks, [&](int64_t cp) {
    return cp == 1 || subject.longest_sequence / cp >= shortest;
  });
}

// Shares out the devices that pp and cp leave.
void add_shapes(std::vector<MeshShape>& shapes, const Subject& subject, int64_t pp, int64_t cp) {
  const Pins& pins = subject.pins;
  const int64_t ranks = device_count(subject.job.cluster) / (pp * cp);
  const bool wants_tp =
      pins.sequence_parallel == true && !pins.dp &&
      device_count(subject.job.cluster) / pins.pp.value_or(1) / pins.cp.value_or(1) >
          pins.shard_degree.value_or(1);
  for (const int64_t tp :
       degrees_to_try(pins.tp, ranks, [&](int64_t n) { return n > 1 || !wants_tp; })) {
    const int64_t dp = ranks / tp;
    const int64_t shard_degree = pins.shard_degree.value_or(dp);
    if (pins.dp.value_or(dp) != dp || dp > subject.job.global_batch || dp % shard_degree != 0) {
      continue;
    }
    const int64_t most_ep = std::gcd(subject.experts, shard_degree > 1 ? shard_degree : dp);
    for (const int64_t ep : degrees_to_try(pins.ep, most_ep, [](int64_t) { return true; })) {
      const bool can_swap = dp > 1 && tp > 1;
      if (!can_swap || pins.tp_outermost != true) shapes.push_back({dp, tp, cp, ep, pp});
      const bool may_pay =
          cp * ep * pp == 1 && subject.job.cluster.nodes > 1 && !subject.classic_tp;
      if (can_swap && pins.tp_outermost.value_or(may_pay))
        shapes.push_back({dp, tp, cp, ep, pp, true});
    }
  }
}

[[noreturn]] void refuse_degrees(const Subject& subject) {
  const Pins& pins = subject.pins;
  const int64_t devices = device_count(subject.job.cluster);
  const int64_t others = pins.tp.value_or(1) * pins.cp.value_or(1) * pins.pp.value_or(1);
  const int64_t dp = pins.dp.value_or(devices / others);
  if (dp > subject.job.global_batch) {
    refuse("dp: {} ranks would share a global batch of {}; raise the batch, or tp", dp,
           subject.job.global_batch);
  }
  if (!pins.pp && pins.virtual_stages > 1) {
    refuse(
        "virtual_stages: no pp that suits the other pins leaves a block for each of {} stages a "
        "device",
        pins.virtual_stages.value_or(1));
  }
  refuse("the pinned degrees take {} of the cluster's {} devices, and no others can take the rest",
         dp * others, devices);
}

}  // namespace

std::vector<MeshShape> mesh_shapes(const Subject& subject) {
  check_batch_suffices(subject.pins, subject.job.global_batch);
  std::vector<MeshShape> shapes;
  for (const int64_t pp : pipeline_depths(subject)) {
    for (const int64_t cp : context_degrees(subject, device_count(subject.job.cluster) / pp)) {
      add_shapes(shapes, subject, pp, cp);
    }
  }
  if (shapes.empty() && subject.any_mesh) refuse_degrees(subject);
  const auto is_blocked = [&](MeshShape shape) {
    return target_obstacle(subject, shape).has_value();
  };
  if (subject.any_mesh && std::ranges::all_of(shapes, is_blocked)) refuse_meshes(subject, shapes);
  std::erase_if(shapes, is_blocked);
  if (!shapes.empty()) return shapes;
  Subject lenient = subject;
  lenient.any_mesh = true;
  return mesh_shapes(lenient);
}

std::vector<int> virtual_stage_counts(const Subject& subject, int64_t pp, int64_t micro_batches) {
  const bool can_interleave = pp > 1 && micro_batches % pp == 0;
  if (const std::optional<int64_t> pinned = subject.pins.virtual_stages) {
    return *pinned == 1 || can_interleave ? std::vector{static_cast<int>(*pinned)}
                                          : std::vector<int>();
  }
  std::vector<int> counts = {1};
  while (can_interleave && counts.back() < kMostVirtualStages &&
         (counts.back() + 1) * pp <= block_count(subject.model)) {
    counts.push_back(counts.back() + 1);
  }
  return counts;
}

std::vector<int64_t> shard_degrees(const Subject& subject, MeshShape shape) {
  if (subject.pins.shard_degree) return {*subject.pins.shard_degree};
  if (subject.pins.zero || shape.tp_outermost || shape.cp * shape.ep * shape.pp > 1 ||
      (subject.limits.shards_first_dim && shape.tp > 1)) {
    return {shape.dp};
  }
  const std::vector<int64_t> all = divisors(shape.dp);
  std::vector<int64_t> degrees;
  for (const int64_t degree : all) {
    const bool spaced =
        count(all) <= kMostShardDegrees || degrees.empty() || degree >= 2 * degrees.back();
    if (degree == shape.dp || (degree > 1 && spaced)) degrees.push_back(degree);
  }
  std::ranges::reverse(degrees);
  return degrees;
}

std::vector<int64_t> micro_batch_sizes(const Subject& subject, MeshShape shape) {
  const int64_t per_rank = ceil_div(subject.job.global_batch, shape.dp);
  const std::optional<int64_t> pinned = subject.pins.micro_batch;
  if (pinned > per_rank) {
    refuse("micro_batch: {} is more than the {} samples that each of {} ranks has of a batch of {}",
           pinned.value_or(0), per_rank, shape.dp, subject.job.global_batch);
  }
  if (subject.batching.coupled && pinned.value_or(per_rank) != per_rank) {
    refuse("micro_batch: it must be all {} samples of a rank, because {}", per_rank,
           *subject.batching.coupled);
  }
  std::vector<int64_t> sizes = sizes_to_try(per_rank);
  add_size_that_interleaves(sizes, per_rank, shape.pp);
  if (!subject.limits.has_short_micro_batches) sizes = divisors(per_rank);
  if (!subject.limits.has_single_sample_micro_batches && shape.dp == 1 && per_rank > 1)
    std::erase(sizes, 1);
  if (pinned || subject.batching.coupled) sizes = {pinned.value_or(per_rank)};
  const int64_t least = samples_in_micro_batch(subject, shape, sizes.front());
  std::erase_if(sizes, [&](int64_t size) {
    return !within_size_limits(subject.model, samples_in_micro_batch(subject, shape, size));
  });
  if (sizes.empty()) {
    refuse(
        "the model is too large: with {} samples its tensors pass the limit of {} elements each, "
        "or that on their sum",
        least, kMaxTensorElements);
  }
  std::erase_if(sizes, [&](int64_t size) {
    return virtual_stage_counts(subject, shape.pp, ceil_div(per_rank, size)).empty();
  });
  if (sizes.empty()) {
    refuse(
        "virtual_stages: pp {} must divide the number of micro-batches, but a rank has {} "
        "samples{}",
        shape.pp, per_rank, pinned ? fmt::format(", {} at a time", pinned.value_or(1)) : "");
  }
  return sizes;
}

Setting setting_for(const Subject& subject, MeshShape shape, int64_t shard_degree,
                    int64_t micro_batch) {
  const int64_t samples = samples_in_micro_batch(subject, shape, micro_batch);
  return {.job = subject.job,
          .mesh = mesh_for(subject.model, shape, shard_degree),
          .micro_batch = micro_batch,
          .micro_batches = ceil_div(subject.job.global_batch, samples),
          .model = sized_for(subject.model, samples)};
}

}  // namespace shardplan
