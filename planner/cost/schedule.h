// The 1F1B pipeline schedule, interleaved where a device has several stages.
#pragma once

#include <cstdint>
#include <optional>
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

// So many backwards of one stage, each followed by a forward of one stage while any are left.
struct Alternation {
  int64_t backwards = 1;
  int64_t backward_stage = 0;
  std::optional<int64_t> forward_stage;
};

// From a device's first backward, until what it holds can only repeat or fall.
std::vector<Alternation> first_alternations(const Schedule& schedule, int64_t position);

// From the first forward to the last backward, given each stage's time for both on one
// micro-batch. Exact for equal stages; for others it tends to err long.
double schedule_seconds(const Schedule& schedule, std::span<const double> stage_seconds);

// The step of equal stages, over their work alone.
double bubble_stretch(const Schedule& schedule);

}  // namespace shardplan
