#include "planner/explain/breakdown.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

#include "base/errors.h"
#include "planner/explain/causes.h"
#include "planner/plan/estimating.h"
#include "planner/plan/positions.h"
#include "planner/plan/routing.h"

namespace shardplan {
namespace {

// How often something runs in the whole pipeline, and at the position that sets the pace.
struct Tally {
  int64_t all = 0;
  int64_t at_pace = 0;

  void add(int64_t times, bool sets_pace) {
    all += times;
    if (sets_pace) at_pace += times;
  }
};

struct RepeatTally {
  Tally repeats;
  Tally recomputed;  // fully
};

class CollectiveCounter {
 public:
  CollectiveCounter(const Plan& plan, const Decisions& decisions, Pricer& pricer,
                    const Ledger& ledger, int64_t pace)
      : plan_(plan),
        decisions_(decisions),
        setting_(decisions.setting),
        model_(setting_.model),
        pricer_(pricer),
        ledger_(ledger),
        pace_(pace),
        by_operator_(model_.operator_count()) {}

  std::vector<std::vector<CountedCollective>> by_operator() && {
    count_blocks();
    count_results();
    for (int stage = 0; stage + 1 < count(decisions_.staging); ++stage) count_crossing(stage);
    count_ties();
    return std::move(by_operator_);
  }

 private:
  bool sets_pace(int64_t stage) const { return stage % setting_.mesh.pp == pace_; }

  void add(const Collective& collective, Tally tally) {
    if (tally.all == 0) return;
    std::vector<CountedCollective>& known = by_operator_[collective.op];
    auto same = std::ranges::find(known, collective, &CountedCollective::collective);
    if (same == known.end()) same = known.insert(same, {collective});
    const int64_t times = collective.pass == Pass::kStep ? 1 : setting_.micro_batches;
    same->count += times * tally.all;
    same->pace_count += times * tally.at_pace;
  }

  // By segment: its first repeat, and the later ones.
  std::vector<std::array<RepeatTally, 2>> tally_repeats() const {
    std::vector<std::array<RepeatTally, 2>> tallies(ledger_.segments.size());
    for (int stage = 0; stage < count(decisions_.staging); ++stage) {
      for_each_run(ledger_, decisions_.staging[stage], [&](const BlockRun& run) {
        RepeatTally& tally = tallies[run.segment][run.later ? 1 : 0];
        tally.repeats.add(run.repeats, sets_pace(stage));
        if (run.recompute == Recompute::kFull) tally.recomputed.add(run.repeats, sets_pace(stage));
      });
    }
    return tallies;
  }

  void count_repeats(int segment, bool later, const RepeatTally& repeats) {
    if (repeats.repeats.all == 0) return;
    for (const Collective& collective : block_collectives(pricer_, decisions_, segment, later)) {
      Tally tally =
          collective.account == Account::kRecompute ? repeats.recomputed : repeats.repeats;
      // Every position waits for what an operator counts over the whole batch.
      if (collective.pass == Pass::kStep && !collective.phase) tally.at_pace = tally.all;
      add(collective, tally);
    }
  }

  void count_blocks() {
    const std::vector<std::array<RepeatTally, 2>> tallies = tally_repeats();
    for (int segment = 0; segment < count(tallies); ++segment) {
      count_repeats(segment, false, tallies[segment][0]);
      count_repeats(segment, true, tallies[segment][1]);
    }
  }

  void count_results() {
    for (const TensorId output : model_.graph().outputs) {
      for (const Collective& collective : result_collectives(pricer_, decisions_, output)) {
        add(collective, {1, 1});
      }
    }
  }

  static Step step_along_pipeline(const Send& send, const Layout& layout) {
    return {StepKind::kPermute, AxisSet{0}, layout, layout, send.bytes};
  }

  // The stage before pays for the values, and the one after for the gradients.
  void count_crossing(int stage) {
    throw_if_stopped(pricer_.stop());
    const Send send = crossing_after(setting_, ledger_, decisions_.staging, stage);
    const std::vector<SentTensor>& sent = plan_.stages[stage].sends;
    Collective collective = {
        .op = model_.folded.segments[decisions_.staging[stage].back().segment].end - 1,
        .step = step_along_pipeline(send, sent.empty() ? Layout() : sent.back().layout),
        .seconds = send.seconds,
        .between_nodes = send.between_nodes};
    // The newest leads: the others only pass through.
    for (const SentTensor& one : std::views::reverse(sent)) {
      collective.tensors.push_back(decisions_.stand_ins[one.tensor]);
    }
    for (const Pass pass : {Pass::kForward, Pass::kBackward}) {
      collective.pass = pass;
      collective.cause = crossing_cause(pass);
      add(collective, {1, sets_pace(pass == Pass::kForward ? stage : stage + 1) ? 1 : 0});
    }
  }

  void count_ties() {
    std::map<TensorId, OperatorId> last_readers;
    for (const UseSite& use : model_.uses) last_readers[use.tensor] = use.readers.front().op;
    for (int64_t position = 0; position < setting_.mesh.pp; ++position) {
      throw_if_stopped(pricer_.stop());
      for (const auto& [parameter, send] :
           ties_at(setting_, ledger_, decisions_.staging, position)) {
        add({{parameter},
             last_readers[parameter],
             Pass::kStep,
             step_along_pipeline(send, decisions_.choices.storage[parameter].optimizer),
             tie_cause(),
             send.seconds,
             send.between_nodes,
             Account::kTies},
            {1, sets_pace(position) ? 1 : 0});
      }
    }
  }

  const Plan& plan_;
  const Decisions& decisions_;
  const Setting& setting_;
  const Model& model_;
  Pricer& pricer_;
  const Ledger& ledger_;
  int64_t pace_;
  std::vector<std::vector<CountedCollective>> by_operator_;
};

double seconds_at_pace(const CountedCollective& counted) {
  return static_cast<double>(counted.pace_count) * counted.collective.seconds;
}

void share_out(std::vector<ExplainedBlock>& blocks, const TimeBreakdown& time) {
  double in_buckets = 0;
  for (const ExplainedBlock& block : blocks) {
    for (const CountedCollective& counted : block.collectives) {
      if (counted.collective.account == Account::kBuckets) in_buckets += seconds_at_pace(counted);
    }
  }
  const double hidden_share = in_buckets > 0 ? std::min(1.0, time.hidden_traffic / in_buckets) : 0;
  for (ExplainedBlock& block : blocks) {
    for (CountedCollective& counted : block.collectives) {
      const bool overlaps = counted.collective.account == Account::kBuckets;
      counted.hidden_seconds = overlaps ? hidden_share * seconds_at_pace(counted) : 0;
      counted.exposed_seconds = seconds_at_pace(counted) - counted.hidden_seconds;
    }
  }
}

std::vector<AxisTraffic> traffic_by_axes(const std::vector<ExplainedBlock>& blocks) {
  std::map<AxisSet, AxisTraffic> by_axes;
  for (const ExplainedBlock& block : blocks) {
    for (const CountedCollective& counted : block.collectives) {
      const Collective& collective = counted.collective;
      if (counted.pace_count == 0 || collective.account == Account::kRecompute) continue;
      AxisTraffic& traffic = by_axes[collective.step.axes];
      traffic.axes = collective.step.axes;
      traffic.between_nodes |= collective.between_nodes;
      (collective.account == Account::kActivations ? traffic.activation_seconds
                                                   : traffic.parameter_seconds) +=
          counted.exposed_seconds;
      traffic.hidden_seconds += counted.hidden_seconds;
      traffic.bytes =
          checked_add(traffic.bytes, checked_multiply(counted.pace_count, collective.step.bytes));
    }
  }
  std::vector<AxisTraffic> all;
  all.reserve(by_axes.size());
  for (const auto& [axes, traffic] : by_axes) all.push_back(traffic);
  std::ranges::stable_sort(all, std::greater(), [](const AxisTraffic& traffic) {
    return traffic.activation_seconds + traffic.parameter_seconds;
  });
  return all;
}

std::vector<PositionCost> position_costs(const Decisions& decisions, const Ledger& ledger,
                                         const std::vector<TimeBreakdown>& times, int64_t pace) {
  std::vector<PositionCost> positions(times.size());
  for (int position = 0; position < count(positions); ++position) {
    PositionCost& cost = positions[position];
    cost.time = times[position];
    cost.time.bubble += seconds_of(times[pace]) - seconds_of(times[position]);
    cost.memory = peak_memory(decisions.setting, ledger, decisions.staging, position);
    for (int stage = position; stage < count(decisions.staging); stage += count(positions)) {
      cost.stages.push_back(stage);
      for (const Stretch& stretch : decisions.staging[stage]) {
        cost.blocks += stretch.repeats;
        cost.recomputed_blocks += stretch.full + stretch.selective;
      }
    }
  }
  return positions;
}

// One for each segment, named after its first repeat.
std::vector<ExplainedBlock> named_blocks(const Plan& plan) {
  std::vector<ExplainedBlock> blocks;
  for (int stage = 0; stage < count(plan.stages); ++stage) {
    for (const Block& block : plan.stages[stage].blocks) {
      if (block.repeat == 0) blocks.push_back({block.name});
      std::vector<int>& stages = blocks.back().stages;
      if (stages.empty() || stages.back() != stage) stages.push_back(stage);
    }
  }
  return blocks;
}

}  // namespace

Breakdown breakdown_of(const Plan& plan, const Decisions& decisions, const std::stop_token& stop) {
  const Model& model = decisions.setting.model;
  Pricer pricer(decisions.setting, stop);
  Breakdown breakdown = {.ledger = ledger_of(pricer, decisions.choices),
                         .blocks = named_blocks(plan)};
  const std::vector<TimeBreakdown> times =
      position_times(decisions.setting, breakdown.ledger, decisions.staging);
  const int64_t pace = std::ranges::max_element(times, {}, seconds_of) - times.begin();
  breakdown.positions = position_costs(decisions, breakdown.ledger, times, pace);
  std::vector<std::vector<CountedCollective>> counted =
      CollectiveCounter(plan, decisions, pricer, breakdown.ledger, pace).by_operator();
  breakdown.kernels.reserve(model.operator_count());
  for (OperatorId op = 0; op < model.operator_count(); ++op) {
    breakdown.kernels.push_back(pricer.kernels(op, decisions.choices.operators[op].strategy));
    std::ranges::move(counted[op],
                      std::back_inserter(breakdown.blocks.at(model.segment_of[op]).collectives));
  }
  share_out(breakdown.blocks, times[pace]);
  breakdown.traffic = traffic_by_axes(breakdown.blocks);
  return breakdown;
}

}  // namespace shardplan
