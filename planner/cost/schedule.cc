#include "planner/cost/schedule.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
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

// So many backwards of one of a device's stages, each followed by a forward while any are left.
struct Alternation {
  int64_t backwards = 1;
  int64_t leaving = 0;
  std::optional<int64_t> coming;
};

// From a device's first backward, until what it holds can only repeat or fall.
std::vector<Alternation> first_alternations(const Schedule& schedule, int64_t position) {
  const auto [positions, virtual_stages, micro_batches] = schedule;
  if (virtual_stages == 1) return {Alternation{}};
  const int64_t leading = leading_forwards(schedule, position);
  std::vector<Alternation> alternations;
  alternations.reserve(2 * virtual_stages);
  for (int64_t done = 0; done < positions * virtual_stages; done += alternations.back().backwards) {
    const int64_t forwards = leading + done;
    Alternation& next = alternations.emplace_back();
    next.backwards = positions - std::max(done % positions, forwards % positions);
    next.leaving = virtual_stages - 1 - (done / positions);
    if (forwards < micro_batches * virtual_stages) {
      next.coming = forwards / positions % virtual_stages;
    }
  }
  return alternations;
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

Moment fullest_moment(const Schedule& schedule, int64_t position,
                      std::span<const StageBytes> own_stages) {
  const std::vector<Alternation> alternations = first_alternations(schedule, position);
  Moment fullest;
  int64_t backwards_before = 0;
  int64_t most = std::numeric_limits<int64_t>::min();
  int64_t gained = 0;  // in bytes, since the first backward
  for (int64_t done = 0; const auto& [backwards, leaving, coming] : alternations) {
    const auto [kept, peak] = own_stages[leaving];
    const int64_t change = (coming ? own_stages[*coming].kept : 0) - kept;
    const int64_t rising = change > 0 ? backwards - 1 : 0;
    if (const int64_t height = gained + (change * rising) - kept + peak; height > most) {
      most = height;
      fullest.running = leaving;
      backwards_before = done + rising;
    }
    gained += change * backwards;
    done += backwards;
  }

  fullest.waiting.reserve(own_stages.size());
  for (int64_t own = 0; own < schedule.virtual_stages; ++own) {
    fullest.waiting.push_back(in_flight(schedule, position + (own * schedule.positions)));
  }
  for (const auto& [backwards, leaving, coming] : alternations) {
    const int64_t traded = std::min(backwards, backwards_before);
    fullest.waiting[leaving] -= traded;
    if (coming) fullest.waiting[*coming] += traded;
    backwards_before -= traded;
  }
  --fullest.waiting[fullest.running];
  return fullest;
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
