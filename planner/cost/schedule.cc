#include "planner/cost/schedule.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace shardplan {
namespace {

// Before a device's first backward. Interleaved, it is the number of Narayanan et al. 2021.
int64_t leading_forwards(const Schedule& schedule, int64_t position) {
  const auto [positions, virtual_stages, micro_batches] = schedule;
  const int64_t downstream = positions - 1 - position;
  const int64_t ahead =
      virtual_stages == 1 ? downstream : (2 * downstream) + (positions * (virtual_stages - 1));
  return std::min(micro_batches * virtual_stages, ahead + 1);
}

}  // namespace

int64_t turn_count(const Schedule& schedule) {
  return 2 * schedule.micro_batches * schedule.virtual_stages;
}

// After the leading forwards, backwards and forwards alternate until the forwards run out. An
// interleaved device takes its stages in turn, for `positions` micro-batches each.
Turn turn_at(const Schedule& schedule, int64_t position, int64_t index) {
  const auto [positions, virtual_stages, micro_batches] = schedule;
  const int64_t forwards = micro_batches * virtual_stages;
  const int64_t leading = leading_forwards(schedule, position);
  const int64_t forwards_before =
      index < leading ? index : std::min(forwards, (index + leading) / 2);
  const bool is_forward =
      forwards_before < forwards && (index < leading || (index - leading) % 2 == 1);
  const int64_t nth = is_forward ? forwards_before : index - forwards_before;
  const int64_t chunk = nth / positions % virtual_stages;
  return {.stage = position + (positions * (is_forward ? chunk : virtual_stages - 1 - chunk)),
          .micro_batch = (nth / (positions * virtual_stages) * positions) + (nth % positions),
          .is_forward = is_forward};
}

int64_t in_flight(const Schedule& schedule, int64_t stage) {
  const int64_t positions = schedule.positions;
  const int64_t forwards = leading_forwards(schedule, stage % positions);
  const int64_t round = positions * schedule.virtual_stages;
  const int64_t turn_begins = stage - (stage % positions);
  return ((forwards / round) * positions) +
         std::clamp<int64_t>((forwards % round) - turn_begins, 0, positions);
}

std::vector<Alternation> first_alternations(const Schedule& schedule, int64_t position) {
  const auto [positions, virtual_stages, micro_batches] = schedule;
  if (virtual_stages == 1) return {{.backward_stage = position}};
  const int64_t leading = leading_forwards(schedule, position);
  std::vector<Alternation> alternations;
  alternations.reserve(2 * virtual_stages);
  for (int64_t done = 0; done < positions * virtual_stages; done += alternations.back().backwards) {
    const int64_t forwards = leading + done;
    Alternation& next = alternations.emplace_back();
    next.backwards = positions - std::max(done % positions, forwards % positions);
    next.backward_stage = position + (positions * (virtual_stages - 1 - (done / positions)));
    if (forwards < micro_batches * virtual_stages) {
      next.forward_stage = position + (positions * (forwards / positions % virtual_stages));
    }
  }
  return alternations;
}

// In each round of stages, the slowest sets the pace. Besides, the first micro-batch must reach the
// slowest position and the last return from it.
double schedule_seconds(const Schedule& schedule, std::span<const double> stage_seconds) {
  std::vector<double> by_round(schedule.virtual_stages);
  std::vector<double> by_position(schedule.positions);
  for (int64_t stage = 0; stage < std::ssize(stage_seconds); ++stage) {
    double& in_round = by_round[stage / schedule.positions];
    double& at_position = by_position[stage % schedule.positions];
    in_round = std::max(in_round, stage_seconds[stage]);
    at_position = std::max(at_position, stage_seconds[stage]);
  }
  const auto sum = [](const std::vector<double>& all) {
    return std::accumulate(all.begin(), all.end(), 0.0);
  };
  return (static_cast<double>(schedule.micro_batches) * sum(by_round)) +
         (sum(by_position) - std::ranges::max(by_position));
}

double bubble_stretch(const Schedule& schedule) {
  return 1 + (static_cast<double>(schedule.positions - 1) /
              static_cast<double>(schedule.virtual_stages * schedule.micro_batches));
}

}  // namespace shardplan
