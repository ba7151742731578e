#include "planner/plan/estimating.h"

#include <algorithm>

#include "planner/plan/positions.h"

namespace shardplan {
namespace {

double tie_seconds(const Setting& setting, const Ledger& ledger, const Staging& staging,
                   int64_t position) {
  double seconds = 0;
  for (const Tie& tie : ties_at(setting, ledger, staging, position)) seconds += tie.send.seconds;
  return seconds;
}

double crossings_around(const Setting& setting, const Ledger& ledger, const Staging& staging,
                        int64_t stage) {
  return crossing_after(setting, ledger, staging, stage - 1).seconds +
         crossing_after(setting, ledger, staging, stage).seconds;
}

// `scheduled` is the time that the stages of all positions take together.
TimeBreakdown time_at(const Setting& setting, const Ledger& ledger, const Staging& staging,
                      int64_t position, double scheduled) {
  const auto micro_batches = static_cast<double>(setting.micro_batches);
  TimeBreakdown time;
  std::vector<TimedBlock> blocks;
  const auto visit = [&](const BlockRun& run) {
    const BlockCost& cost = *run.cost;
    blocks.push_back(timed_block(run));
    const double times = micro_batches * run.repeats;
    time.compute += times * (cost.kernels.forward + cost.kernels.backward);
    time.activation_traffic += times * (cost.collectives.forward + cost.collectives.backward);
    time.recompute += times * cost.again[run.recompute];
  };
  for (int64_t stage = position; stage < count(staging); stage += setting.mesh.pp) {
    for_each_run(ledger, staging[stage], visit);
    time.activation_traffic += micro_batches * crossings_around(setting, ledger, staging, stage);
  }
  if (setting.mesh.pp > 1) {
    time.bubble =
        std::max(0.0, scheduled - (time.compute + time.recompute + time.activation_traffic));
  }
  const Timeline timeline =
      run_timeline(blocks, setting.micro_batches, traits_of(setting.job.runtime).overlap);
  time.activation_traffic += ledger.collective_seconds;
  time.parameter_traffic = timeline.exposed + tie_seconds(setting, ledger, staging, position);
  time.hidden_traffic = timeline.hidden;
  time.optimizer = state_at(ledger, staging, position, setting.mesh.pp).optimizer_seconds;
  return time;
}

double model_flops_utilization(const Setting& setting, double step_seconds) {
  const Model& model = setting.model;
  const Cluster& cluster = setting.job.cluster;
  double seconds_at_peak = 0;
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    const double flops = model.repeats_of(op) * training_flops(model.rules[op]);
    if (flops == 0) continue;
    const DType dtype = model.tensor(model.graph().operators[op].inputs[0]).dtype;
    seconds_at_peak += flops / peak_flops(cluster.device, dtype);
  }
  const double micro_batches = static_cast<double>(setting.job.global_batch) /
                               static_cast<double>(batch_length(model.graph()).value_or(1));
  const double device_seconds = step_seconds * static_cast<double>(device_count(cluster));
  return device_seconds > 0 ? seconds_at_peak * micro_batches / device_seconds : 0;
}

}  // namespace

double stage_seconds(const Ledger& ledger, std::span<const Stretch> stage) {
  double seconds = 0;
  for_each_run(ledger, stage, [&](const BlockRun& run) {
    const BlockCost& cost = *run.cost;
    seconds +=
        run.repeats * (cost.kernels.forward + cost.kernels.backward + cost.collectives.forward +
                       cost.collectives.backward + cost.again[run.recompute]);
  });
  return seconds;
}

// One micro-batch of one stage is at its peak, while all others in flight hold what they keep.
MemoryBreakdown peak_memory(const Setting& setting, const Ledger& ledger, const Staging& staging,
                            int position) {
  const Schedule schedule = schedule_of(setting, staging);
  const int64_t pp = setting.mesh.pp;
  std::vector<Footprint> footprints;  // of its stages
  std::vector<StageBytes> bytes;
  footprints.reserve(schedule.virtual_stages);
  bytes.reserve(schedule.virtual_stages);
  for (int64_t stage = position; stage < count(staging); stage += pp) {
    const Footprint& footprint = footprints.emplace_back(stage_footprint(ledger, staging[stage]));
    bytes.push_back({.kept = total(footprint.kept), .peak = total(footprint.peak)});
  }
  const Moment fullest = fullest_moment(schedule, position, bytes);
  MemoryBreakdown held = state_at(ledger, staging, position, pp).memory;
  for (int own = 0; own < count(footprints); ++own) {
    held = held + (footprints[own].kept * fullest.waiting[own]);
  }
  return held + footprints[fullest.running].peak;
}

double seconds_of(const TimeBreakdown& time) {
  return time.compute + time.recompute + time.activation_traffic + time.parameter_traffic +
         time.optimizer + time.bubble;
}

std::vector<TimeBreakdown> position_times(const Setting& setting, const Ledger& ledger,
                                          const Staging& staging) {
  std::vector<double> stages(staging.size());
  for (int stage = 0; stage < count(stages); ++stage) {
    stages[stage] =
        stage_seconds(ledger, staging[stage]) + crossings_around(setting, ledger, staging, stage);
  }
  const double scheduled = schedule_seconds(schedule_of(setting, staging), stages);
  std::vector<TimeBreakdown> times(setting.mesh.pp);
  for (int position = 0; position < count(times); ++position) {
    times[position] = time_at(setting, ledger, staging, position, scheduled);
  }
  return times;
}

Estimate estimate_of(const Setting& setting, const Ledger& ledger, const Staging& staging) {
  const std::vector<TimeBreakdown> times = position_times(setting, ledger, staging);
  Estimate estimate = {.memory_limit_bytes = memory_limit(setting.job)};
  for (int position = 0; position < setting.mesh.pp; ++position) {
    const TimeBreakdown& time = times[position];
    if (seconds_of(time) > seconds_of(estimate.time)) estimate.time = time;
    const MemoryBreakdown memory = peak_memory(setting, ledger, staging, position);
    if (total(memory) > total(estimate.memory)) estimate.memory = memory;
  }
  estimate.step_seconds = seconds_of(estimate.time);
  estimate.peak_memory_bytes = total(estimate.memory);
  estimate.mfu = model_flops_utilization(setting, estimate.step_seconds);
  return estimate;
}

}  // namespace shardplan
