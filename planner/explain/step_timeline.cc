#include "planner/explain/step_timeline.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "base/errors.h"
#include "planner/plan/estimating.h"
#include "planner/plan/positions.h"

namespace shardplan {
namespace {

class StepPlayer {
 public:
  StepPlayer(const Decisions& decisions, const Ledger& ledger, const std::stop_token& stop)
      : decisions_(decisions),
        ledger_(ledger),
        stop_(stop),
        schedule_(schedule_of(decisions.setting, decisions.staging)),
        stages_(count(decisions.staging)),
        listed_(std::max<int64_t>(2, kMostListedTurns / (2 * stages_))),
        values_(stages_),
        gradients_(stages_),
        timeline_{
            .shapes = turn_shapes(decisions, ledger),
            .tracks = std::vector<Track>(schedule_.positions),
            .skipped_micro_batches = std::max<int64_t>(0, schedule_.micro_batches - listed_)} {
    const double seconds = estimate_of(decisions.setting, ledger, decisions.staging).step_seconds;
    players_.reserve(schedule_.positions);
    for (int position = 0; position < schedule_.positions; ++position) {
      players_.push_back({MemoryCurve(decisions, ledger, position, seconds)});
    }
  }

  StepTimeline play() && {
    // Whoever hands something on may have freed a neighbour to go on.
    std::vector<int64_t> woken = {0};
    while (!woken.empty()) {
      const int64_t position = woken.back();
      woken.pop_back();
      const int64_t taken = players_[position].taken;
      while (take_turn(position)) throw_if_stopped(stop_);
      if (players_[position].taken == taken) continue;
      woken.push_back((position + schedule_.positions - 1) % schedule_.positions);
      woken.push_back((position + 1) % schedule_.positions);
    }
    for (int64_t position = 0; position < schedule_.positions; ++position) close(position);
    return std::move(timeline_);
  }

 private:
  struct Player {
    MemoryCurve memory;
    int64_t taken = 0;
    double free = 0;
  };

  // False if it has none left, or if the next one's input has not been made yet.
  bool take_turn(int64_t position) {
    Player& player = players_[position];
    if (player.taken == turn_count(schedule_)) return false;
    const Turn turn = turn_at(schedule_, position, player.taken);
    const TurnShape& shape = timeline_.shapes[turn.stage].of(turn, schedule_.micro_batches);
    std::vector<std::queue<double>>& arrivals = turn.is_forward ? values_ : gradients_;
    const int64_t direction = turn.is_forward ? 1 : -1;
    const auto exists = [&](int64_t stage) { return stage >= 0 && stage < stages_; };
    double begin = player.free + shape.lead;
    if (exists(turn.stage - direction)) {
      if (arrivals[turn.stage].empty()) return false;
      begin = std::max(begin, arrivals[turn.stage].front());
      arrivals[turn.stage].pop();
    }
    const double end = begin + shape.seconds;
    if (exists(turn.stage + direction)) arrivals[turn.stage + direction].push(end);
    if (is_at_ends(turn.micro_batch, listed_, schedule_.micro_batches)) {
      timeline_.tracks[position].turns.push_back({turn, begin, end});
    }
    player.memory.follow(turn, shape, begin);
    player.free = end + shape.trail;
    ++player.taken;
    last_backward_ = std::max(last_backward_, end);
    return true;
  }

  void close(int64_t position) {
    Player& player = players_[position];
    if (player.taken < turn_count(schedule_)) throw std::logic_error("the schedule is stuck");
    Track& track = timeline_.tracks[position];
    track.closing_begin = std::max(player.free, last_backward_);
    track.optimizer_begin = track.closing_begin + ledger_.collective_seconds;
    for (const Tie& tie : ties_at(decisions_.setting, ledger_, decisions_.staging, position)) {
      track.optimizer_begin += tie.send.seconds;
    }
    track.optimizer_end =
        track.optimizer_begin +
        state_at(ledger_, decisions_.staging, position, schedule_.positions).optimizer_seconds;
    track.held = std::move(player.memory).points(track.optimizer_end);
    timeline_.seconds = std::max(timeline_.seconds, track.optimizer_end);
  }

  const Decisions& decisions_;
  const Ledger& ledger_;
  const std::stop_token& stop_;
  Schedule schedule_;
  int64_t stages_;
  int64_t listed_;  // micro-batches
  // By stage: when the inputs that it has not yet taken came. Micro-batches keep their order.
  std::vector<std::queue<double>> values_;
  std::vector<std::queue<double>> gradients_;
  StepTimeline timeline_;
  std::vector<Player> players_;
  double last_backward_ = 0;
};

}  // namespace

StepTimeline play_step(const Decisions& decisions, const Ledger& ledger,
                       const std::stop_token& stop) {
  const int64_t turns = 2 * decisions.setting.micro_batches * count(decisions.staging);
  if (turns > kMostPlayedTurns) {
    refuse(
        "a step of {} micro-batches through {} stages has {} turns; a timeline, a page or a trace "
        "can follow {}",
        decisions.setting.micro_batches, decisions.staging.size(), turns, kMostPlayedTurns);
  }
  return StepPlayer(decisions, ledger, stop).play();
}

}  // namespace shardplan
