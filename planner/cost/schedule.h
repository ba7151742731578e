// The 1F1B pipeline schedule, interleaved where a device has several stages.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace shardplan {

// Stage i runs at position i % positions. With virtual stages, `positions` divides `micro_batches`.
struct Schedule {
  int64_t positions = 1;
  int64_t virtual_stages = 1;
  int64_t micro_batches = 1;
};

// One stage's forward or backward on one micro-batch.
struct Turn {
  int64_t stage = 0;
  int64_t micro_batch = 0;
  bool is_forward = true;
};

// The turns that the device at a position takes, in order.
int64_t turn_count(const Schedule& schedule);
Turn turn_at(const Schedule& schedule, int64_t position, int64_t index);

// For how many micro-batches a stage holds activations as its device begins its first backward.
int64_t in_flight(const Schedule& schedule, int64_t stage);

// For one micro-batch of a stage: from its forward until its backward, and at most in that.
struct StageBytes {
  int64_t kept = 0;
  int64_t peak = 0;
};

// A device as it runs a backward. Its own stages are numbered from 0.
struct Moment {
  int64_t running = 0;
  std::vector<int64_t> waiting;  // for each stage, the other micro-batches in flight
};

// Interleaved stages that differ trade places in memory, so it need not be the first backward.
Moment fullest_moment(const Schedule& schedule, int64_t position,
                      std::span<const StageBytes> own_stages);

// From the first forward to the last backward, given each stage's time for both on one
// micro-batch. Exact for equal stages; for others it tends to err long.
double schedule_seconds(const Schedule& schedule, std::span<const double> stage_seconds);

// The step of equal stages, over their work alone.
double bubble_stretch(const Schedule& schedule);

}  // namespace shardplan
