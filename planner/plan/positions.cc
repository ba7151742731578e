#include "planner/plan/positions.h"

#include <algorithm>

namespace shardplan {
namespace {

bool holds(const SharedParameter& parameter, const Staging& staging, int64_t position, int64_t pp) {
  for (int64_t stage = position; stage < count(staging); stage += pp) {
    for (const Stretch& stretch : staging[stage]) {
      if (std::ranges::count(parameter.segments, stretch.segment) > 0) return true;
    }
  }
  return false;
}

Send send_between(const Setting& setting, int64_t from, int64_t to, int64_t bytes) {
  const Cluster& cluster = setting.job.cluster;
  const int64_t ranks = device_count(cluster) / setting.mesh.pp;
  const int64_t lowest = std::min(from, to) * ranks;
  const int64_t highest = ((std::max(from, to) + 1) * ranks) - 1;
  const bool one_node = lowest / cluster.devices_per_node == highest / cluster.devices_per_node;
  const Spread spread = one_node ? Spread{.per_node = 2} : Spread{.nodes = 2};
  return {bytes, !one_node,
          latency_seconds(cluster, spread, StepKind::kPermute) +
              transfer_seconds(cluster, spread, StepKind::kPermute, bytes)};
}

}  // namespace

MemoryBreakdown peak_in(const BlockRun& run, int repeat) {
  const Footprint& footprint = run.cost->memory.footprints[run.recompute];
  MemoryBreakdown peak = (footprint.kept * repeat) + footprint.peak;
  peak.gathered_weights += run.prefetched_bytes;
  return peak;
}

TimedBlock timed_block(const BlockRun& run) {
  const BlockCost& cost = *run.cost;
  return {run.repeats, cost.kernels.forward + cost.collectives.forward,
          cost.kernels.backward + cost.collectives.backward + cost.again[run.recompute],
          cost.traffic};
}

Footprint stage_footprint(const Ledger& ledger, std::span<const Stretch> stage) {
  Footprint all;
  for_each_run(ledger, stage, [&](const BlockRun& run) {
    const MemoryBreakdown in_last = all.kept + peak_in(run, run.repeats - 1);
    if (total(in_last) > total(all.peak)) all.peak = in_last;
    all.kept = all.kept + (run.cost->memory.footprints[run.recompute].kept * run.repeats);
  });
  return all;
}

Schedule schedule_of(const Setting& setting, const Staging& staging) {
  return {setting.mesh.pp, count(staging) / setting.mesh.pp, setting.micro_batches};
}

HeldState state_at(const Ledger& ledger, const Staging& staging, int64_t position, int64_t pp) {
  HeldState state = ledger.loaded;
  for (int64_t stage = position; stage < count(staging); stage += pp) {
    for (const Stretch& stretch : staging[stage]) {
      state.add(ledger.segments[stretch.segment].own, stretch.repeats);
    }
  }
  for (const SharedParameter& parameter : ledger.shared) {
    if (holds(parameter, staging, position, pp)) state.add(parameter.state, 1);
  }
  return state;
}

Send crossing_after(const Setting& setting, const Ledger& ledger, const Staging& staging,
                    int64_t stage) {
  if (stage < 0 || stage + 1 == count(staging)) return {};
  const SegmentCost& costs = ledger.segments[staging[stage].back().segment];
  const bool between_repeats = staging[stage + 1].front().first > 0;
  return send_between(setting, stage % setting.mesh.pp, (stage + 1) % setting.mesh.pp,
                      between_repeats ? costs.bytes_between_repeats : costs.bytes_after);
}

std::vector<Tie> ties_at(const Setting& setting, const Ledger& ledger, const Staging& staging,
                         int64_t position) {
  const int64_t pp = setting.mesh.pp;
  std::vector<Tie> ties;
  for (const SharedParameter& parameter : ledger.shared) {
    if (parameter.gradient_bytes == 0 || !holds(parameter, staging, position, pp)) continue;
    for (int64_t other = 0; other < pp; ++other) {
      if (other == position || !holds(parameter, staging, other, pp)) continue;
      ties.push_back(
          {parameter.tensor, send_between(setting, position, other, parameter.gradient_bytes)});
    }
  }
  return ties;
}

}  // namespace shardplan
