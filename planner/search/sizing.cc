#include "planner/search/sizing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "planner/cost/training_state.h"
#include "planner/search/shortfall.h"

namespace shardplan {
namespace {

// Fitting is not monotonic: 12 nodes may have a plan and 13, a prime, none. So this many sizes
// below one that fits are all tried, and only a wider gap is halved.
constexpr int64_t kMostScanned = 16;

constexpr double kLeastScaling = 0.5;

// The pinned degrees divide the devices only of multiples of so many nodes.
int64_t nodes_per_step(const Pins& pins, const Cluster& cluster) {
  const int64_t least_dp = std::max(pins.ep.value_or(1), pins.shard_degree.value_or(1));
  int64_t devices = 1;
  for (const int64_t degree : {pins.dp.value_or(least_dp), pins.tp.value_or(1), pins.cp.value_or(1),
                               pins.pp.value_or(1)}) {
    devices = std::min(devices * std::clamp<int64_t>(degree, 1, kMaxDevices), kMaxDevices);
  }
  return devices / std::gcd(devices, cluster.devices_per_node);
}

// Fewer cannot hold the weights, their gradients and the optimizer's state, however those are cut.
double nodes_for_state(const Graph& graph, const Job& job) {
  double bytes = 0;
  for (const Tensor& tensor : graph_for_job(graph, job).tensors) {
    if (tensor.kind != TensorKind::kParameter) continue;
    const StateBytes each = state_bytes(tensor, job.runtime, job.optimizer, 3);
    bytes +=
        static_cast<double>(product(tensor.shape)) * (each.stored + each.gradient + each.optimizer);
  }
  return bytes / static_cast<double>(memory_limit(job)) /
         static_cast<double>(job.cluster.devices_per_node);
}

int64_t checked_max_nodes(const SizesToTry& asked, const Cluster& cluster) {
  const int64_t most = kMaxDevices / cluster.devices_per_node;
  const int64_t max_nodes = asked.max_nodes.value_or(most);
  if (max_nodes < 1 || max_nodes > most) {
    refuse("max_nodes (--max-nodes): {} is outside 1 to {}", max_nodes, most);
  }
  if (count(asked.nodes) > kMaxSizesAsked) {
    refuse("nodes (--nodes): {} sizes; the limit is {}", count(asked.nodes), kMaxSizesAsked);
  }
  int64_t largest = std::min(kDefaultMaxNodes, most);
  for (const int64_t nodes : asked.nodes) {
    if (nodes < 1 || nodes > max_nodes) {
      refuse("nodes (--nodes): {} is outside 1 to {}", nodes, max_nodes);
    }
    largest = std::max(largest, nodes);
  }
  return asked.max_nodes.value_or(largest);
}

// Plans each size once.
class Trials {
 public:
  Trials(const Graph& graph, Job job, const Pins& pins, const SearchOptions& options)
      : graph_(graph), job_(std::move(job)), pins_(pins), options_(options) {}

  const ClusterSize& at(int64_t nodes) {
    if (!sizes_.contains(nodes)) sizes_[nodes] = plan_on(nodes);
    return sizes_[nodes];
  }

  bool fits(int64_t nodes) { return !at(nodes).refusal; }

  // Of those tried so far.
  std::optional<int64_t> fewest_that_fit() const {
    if (warnings_.empty()) return std::nullopt;
    return warnings_.begin()->first;
  }

  const std::vector<std::string>& warnings_at(int64_t nodes) const { return warnings_.at(nodes); }
  int64_t global_batch() const { return global_batch_; }

  // If no size got as far as memory, the request itself is at fault.
  [[noreturn]] void give_up(int64_t smallest, int64_t max_nodes) {
    const std::string refusal = at(smallest).refusal.value_or("");
    if (!largest_short_) throw BadInput(refusal);
    std::string shortfall = at(*largest_short_).refusal.value_or("");
    if (const size_t remedy = shortfall.rfind(kMoreNodes); remedy != std::string::npos) {
      shortfall.replace(remedy, kMoreNodes.size(), "more nodes (--max-nodes)");
    }
    throw NoSolution(fmt::format("no size that was tried, up to {}, fits.\nOn {}, {}",
                                 counted(max_nodes, "node"), counted(*largest_short_, "node"),
                                 shortfall));
  }

 private:
  ClusterSize plan_on(int64_t nodes) try {
    job_.cluster.nodes = nodes;
    Plan plan = find_plan(graph_, job_, pins_, options_);
    global_batch_ = plan.job.global_batch;
    warnings_[nodes] = std::move(plan.warnings);
    return {.nodes = nodes,
            .degrees = plan.degrees,
            .classic = plan.classic,
            .estimate = plan.estimate,
            .samples_per_second = static_cast<double>(global_batch_) / plan.estimate.step_seconds};
  } catch (const NoSolution& shortfall) {
    largest_short_ = std::max(largest_short_.value_or(nodes), nodes);
    return {nodes, shortfall.what()};
  } catch (const BadInput& refusal) {
    return {nodes, refusal.what()};
  }

  const Graph& graph_;
  Job job_;
  const Pins& pins_;
  const SearchOptions& options_;
  std::map<int64_t, ClusterSize> sizes_;
  std::map<int64_t, std::vector<std::string>> warnings_;  // of the sizes that fit
  std::optional<int64_t> largest_short_;                  // of memory
  int64_t global_batch_ = 0;
};

// Sizes from `least` to `most`, counted in steps of so many nodes.
struct SizeRange {
  int64_t step = 1;
  int64_t least = 1;
  int64_t most = 1;

  int64_t next_power(int64_t size) const {
    const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size) + 1));
    return size < most ? std::min(power, most) : power;
  }
};

// Returns the first size from which all were tried, up to one that fits.
int64_t look_for_fewest(Trials& trials, const SizeRange& range) {
  int64_t high = range.least;
  while (high < range.most && !trials.fits(high * range.step)) high = range.next_power(high);
  int64_t low = range.least;
  // Round sizes have the most meshes, so of each gap the roundest is asked.
  while (high - low > kMostScanned && trials.fits(high * range.step)) {
    const auto stride = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(high - low) / 2));
    const int64_t middle = (high - 1) / stride * stride;
    if (trials.fits(middle * range.step)) {
      high = middle;
    } else {
      low = middle;
    }
  }
  int64_t size = low;
  while (size < std::min(high, low + kMostScanned) && !trials.fits(size * range.step)) ++size;
  trials.at(high * range.step);
  return low;
}

double per_node(const ClusterSize& size) {
  return size.samples_per_second / static_cast<double>(size.nodes);
}

std::set<int64_t> growing_sizes(Trials& trials, const SizeRange& range, int64_t fewest) {
  std::set<int64_t> sizes;
  double best = 0;
  for (int64_t size = fewest / range.step; size <= range.most; size = range.next_power(size)) {
    sizes.insert(size * range.step);
    const double achieved = per_node(trials.at(size * range.step));
    best = std::max(best, achieved);
    if (achieved < kLeastScaling * best) break;
  }
  return sizes;
}

// Each once. One that the fewest nodes do not have names the first size that does.
std::vector<std::string> warnings_of(Trials& trials, const std::set<int64_t>& sizes,
                                     int64_t fewest) {
  std::vector<std::string> warnings;
  std::set<std::string> seen;
  for (const int64_t nodes : sizes) {
    if (!trials.fits(nodes)) continue;
    for (const std::string& warning : trials.warnings_at(nodes)) {
      if (!seen.insert(warning).second) continue;
      warnings.push_back(nodes == fewest ? warning
                                         : fmt::format("on {} nodes: {}", nodes, warning));
    }
  }
  return warnings;
}

}  // namespace

Sizing size_cluster(const Graph& graph, const Job& job, const Pins& pins, const SizesToTry& asked,
                    const SearchOptions& options) {
  check_job(job);
  const int64_t max_nodes = checked_max_nodes(asked, job.cluster);
  SizeRange range = {.step = nodes_per_step(pins, job.cluster)};
  if (range.step > max_nodes) {
    refuse("the pinned degrees need a multiple of {} nodes, but max_nodes (--max-nodes) is {}",
           range.step, max_nodes);
  }
  range.most = max_nodes / range.step;
  const double least = std::ceil(nodes_for_state(graph, job) / static_cast<double>(range.step));
  range.least = static_cast<int64_t>(std::clamp(least, 1.0, static_cast<double>(range.most)));

  Trials trials(graph, job, pins, options);
  const int64_t scanned_from = look_for_fewest(trials, range) * range.step;
  for (const int64_t nodes : asked.nodes) trials.at(nodes);
  const std::optional<int64_t> found = trials.fewest_that_fit();
  if (!found) trials.give_up(range.step, max_nodes);
  int64_t fewest = *found;
  while (fewest > range.step && trials.fits(fewest - range.step)) fewest -= range.step;

  std::set<int64_t> shown(asked.nodes.begin(), asked.nodes.end());
  if (shown.empty()) shown = growing_sizes(trials, range, fewest);
  shown.insert(fewest);
  Sizing sizing = {.fewest_nodes = fewest,
                   .global_batch = trials.global_batch(),
                   .warnings = warnings_of(trials, shown, fewest)};
  if (fewest > range.step) sizing.shortfall = trials.at(fewest - range.step).refusal.value_or("");
  if (scanned_from > range.least * range.step) {
    sizing.warnings.push_back(
        fmt::format("of {} to {} nodes only some sizes were tried; --nodes tries others",
                    range.least * range.step, scanned_from));
  }
  for (const int64_t nodes : shown) sizing.sizes.push_back(trials.at(nodes));
  const double best = per_node(std::ranges::max(sizing.sizes, {}, per_node));
  for (ClusterSize& size : sizing.sizes) size.scaling = per_node(size) / best;
  return sizing;
}

}  // namespace shardplan
