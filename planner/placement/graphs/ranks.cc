#include "planner/placement/graphs/ranks.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "planner/cost/collectives.h"

namespace shardplan::graphs {
namespace {

// The values that two parts send each other.
using Traffic = std::vector<std::vector<int>>;

Traffic traffic_of(const std::vector<Part>& parts) {
  Traffic traffic(parts.size(), std::vector<int>(parts.size()));
  for (size_t from = 0; from < parts.size(); ++from) {
    for (const Send& send : parts[from].sends) {
      traffic[from][send.to] += static_cast<int>(send.vertices.size());
      traffic[send.to][from] = traffic[from][send.to];
    }
  }
  return traffic;
}

// Gives each rank in turn the part that talks most with those already on its node.
std::vector<int> grown_ranks(const Traffic& traffic, int per_node) {
  const auto count = static_cast<int>(traffic.size());
  std::vector<int> ranks(count, -1);
  std::vector<int> pull(count);
  for (int rank = 0; rank < count; ++rank) {
    if (rank % per_node == 0) std::ranges::fill(pull, 0);
    int best = -1;
    for (int part = 0; part < count; ++part) {
      if (ranks[part] < 0 && (best < 0 || pull[part] > pull[best])) best = part;
    }
    ranks[best] = rank;
    std::ranges::transform(pull, traffic[best], pull.begin(), std::plus());
  }
  return ranks;
}

// Swaps parts while that helps. Returns twice the traffic that stays inside nodes.
int64_t improve_by_swaps(const Traffic& traffic, int per_node, std::vector<int>& ranks,
                         const std::stop_token& stop) {
  constexpr int kMostPasses = 8;
  const auto count = static_cast<int>(traffic.size());
  Traffic with_node((count + per_node - 1) / per_node, std::vector<int>(count));  // of each part
  const auto at_node_of = [&](int part) -> auto& { return with_node[ranks[part] / per_node]; };
  const auto count_in = [&](int part, auto how) {
    std::ranges::transform(at_node_of(part), traffic[part], at_node_of(part).begin(), how);
  };
  for (int part = 0; part < count; ++part) count_in(part, std::plus());
  bool has_swapped = true;
  for (int pass = 0; pass < kMostPasses && std::exchange(has_swapped, false); ++pass) {
    for (int one = 0; one < count; ++one) {
      throw_if_stopped(stop);
      for (int two = 0; two < one; ++two) {
        const std::vector<int>& here = at_node_of(one);
        const std::vector<int>& there = at_node_of(two);
        if (there[one] - here[one] + here[two] - there[two] <= 2 * traffic[one][two]) continue;
        count_in(one, std::minus());
        count_in(two, std::minus());
        std::swap(ranks[one], ranks[two]);
        count_in(one, std::plus());
        count_in(two, std::plus());
        has_swapped = true;
      }
    }
  }
  int64_t inside = 0;
  for (int part = 0; part < count; ++part) inside += at_node_of(part)[part];
  return inside;
}

DeviceMatrix matrix_over(int64_t parts, int64_t per_node) {
  if (parts % per_node != 0) return {.axes = {{"device", parts}}};
  return {.axes = {{"node", parts / per_node}, {"device", per_node}}};
}

}  // namespace

std::vector<int> ranks_for(const std::vector<Part>& parts, int64_t devices_per_node,
                           const std::stop_token& stop) {
  std::vector<int> in_order(parts.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (devices_per_node == 1 || devices_per_node >= std::ssize(parts)) return in_order;
  const auto per_node = static_cast<int>(devices_per_node);
  const Traffic traffic = traffic_of(parts);
  std::vector<int> grown = grown_ranks(traffic, per_node);
  const int64_t inside = improve_by_swaps(traffic, per_node, in_order, stop);
  return improve_by_swaps(traffic, per_node, grown, stop) > inside ? grown : in_order;
}

ExchangeCost exchange_cost(const std::vector<Part>& parts, const Cluster& cluster,
                           int64_t value_bytes) {
  const int64_t per_node = cluster.devices_per_node;
  ExchangeCost cost{.matrix = matrix_over(std::ssize(parts), per_node)};
  for (const Spread spread : {Spread{.per_node = 2}, Spread{.nodes = 2}}) {
    std::vector<int64_t> sent(parts.size());
    std::vector<int64_t> received(parts.size());
    for (int from = 0; from < std::ssize(parts); ++from) {
      for (const Send& send : parts[from].sends) {
        if ((from / per_node != send.to / per_node) != (spread.nodes > 1)) continue;
        sent[from] += std::ssize(send.vertices);
        received[send.to] += std::ssize(send.vertices);
      }
    }
    if (spread.nodes > 1) cost.volume_between_nodes = std::reduce(sent.begin(), sent.end());
    const int64_t busiest = std::max(std::ranges::max(sent), std::ranges::max(received));
    if (busiest == 0) continue;
    const double seconds =
        latency_seconds(cluster, spread, StepKind::kPermute) +
        transfer_seconds(cluster, spread, StepKind::kPermute, busiest * value_bytes);
    cost.seconds = std::max(cost.seconds, seconds);
  }
  return cost;
}

}  // namespace shardplan::graphs
