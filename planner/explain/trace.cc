#include "planner/explain/trace.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "base/errors.h"
#include "planner/explain/trace_events.h"
#include "planner/explain/words.h"

namespace shardplan {
namespace {

// About so many slices are spent on blocks, and as many on operators.
constexpr int64_t kSliceBudget = 40'000;

std::string collective_label(const Step& step, const DeviceMatrix& matrix) {
  return fmt::format("{} over {}", word_for(step.kind), to_text(matrix, step.axes));
}

// Something that the compute stream does inside a block.
struct BlockPart {
  OperatorId op = kNoOperator;  // for a kernel, counted from the block's first
  std::string label;            // for a collective
  std::string cause;
  double seconds = 0;
};

struct BlockParts {
  std::vector<BlockPart> forward;
  std::vector<BlockPart> backward;
};

// Forward brings an operator's inputs before it runs, and backward sends their gradients after.
BlockParts parts_of_block(Pricer& pricer, const Decisions& decisions, const Breakdown& breakdown,
                          int index, bool later) {
  const Segment& segment = pricer.model().folded.segments[index];
  std::multimap<OperatorId, Collective> waited_for;
  for (Collective& collective : block_collectives(pricer, decisions, index, later)) {
    if (collective.account != Account::kActivations || collective.pass == Pass::kStep) continue;
    waited_for.emplace(collective.op, std::move(collective));
  }
  const auto add_collectives = [&](std::vector<BlockPart>& parts, OperatorId op, Pass pass) {
    for (auto [entry, last] = waited_for.equal_range(op); entry != last; ++entry) {
      const Collective& collective = entry->second;
      if (collective.pass != pass) continue;
      parts.push_back({kNoOperator,
                       collective_label(collective.step, decisions.setting.mesh.matrix),
                       collective.cause, collective.seconds});
    }
  };
  BlockParts parts;
  for (OperatorId op = segment.begin; op < segment.end; ++op) {
    add_collectives(parts.forward, op, Pass::kForward);
    parts.forward.push_back({.op = op - segment.begin, .seconds = breakdown.kernels[op].forward});
  }
  for (OperatorId op = segment.end - 1; op >= segment.begin; --op) {
    parts.backward.push_back({.op = op - segment.begin, .seconds = breakdown.kernels[op].backward});
    add_collectives(parts.backward, op, Pass::kBackward);
  }
  return parts;
}

class StepTracer {
 public:
  StepTracer(const Plan& plan, const Decisions& decisions, const Breakdown& breakdown,
             const StepTimeline& timeline, const std::stop_token& stop)
      : plan_(plan),
        decisions_(decisions),
        breakdown_(breakdown),
        timeline_(timeline),
        pricer_(decisions.setting, stop),
        with_blocks_(kSliceBudget / (int64_t{4} * block_count(decisions.setting.model))),
        with_operators_(kSliceBudget / (int64_t{2} * count(plan.graph.operators))) {
    for (const std::vector<Stretch>& stage : decisions.staging) {
      std::vector<int>& segments = segments_.emplace_back();
      for (const Stretch& stretch : stage)
        segments.insert(segments.end(), stretch.repeats, stretch.segment);
    }
  }

  std::string json() && {
    for (int position = 0; position < count(timeline_.tracks); ++position) add_position(position);
    return std::move(events_).json();
  }

 private:
  // Ids start at 1, because viewers take 0 for the idle task. No two threads share one.
  void add_position(int position) {
    const int process = position + 1;
    const int positions = count(timeline_.tracks);
    const int64_t ranks = device_count(plan_.device_matrix) / positions;
    events_.name_process(process, fmt::format("position {}, ranks {}-{} (predicted)", position,
                                              position * ranks, (process * ranks) - 1));
    compute_ = events_.add_thread(process, positions + (2 * position) + 1, "compute");
    traffic_ = events_.add_thread(process, positions + (2 * position) + 2, "parameter traffic");
    const Track& track = timeline_.tracks[position];
    for (const TimedTurn& turn : track.turns) add_turn(turn);
    events_.add_slice(compute_,
                      {"collective", "end of step", track.closing_begin, track.optimizer_begin,
                       "The results, counts over the whole batch, and the gradients of parameters "
                       "that stages share."});
    events_.add_slice(compute_,
                      {"optimizer", "optimizer", track.optimizer_begin, track.optimizer_end});
    for (const auto& [seconds, memory] : track.held) {
      const std::array<std::pair<std::string_view, int64_t>, 5> bytes = {
          {{"total", total(memory)},
           {"activations", memory.activations},
           {"gathered weights", memory.gathered_weights},
           {"logits", memory.logits},
           {"workspace", memory.workspace}}};
      events_.add_counters(process, "bytes", seconds, bytes);
    }
  }

  void add_turn(const TimedTurn& timed) {
    throw_if_stopped(pricer_.stop());
    const auto& [turn, begin, end] = timed;
    const TurnShape& shape = timeline_.shapes[turn.stage].of(turn, plan_.micro_batches);
    std::string name =
        fmt::format("{} {}", turn.is_forward ? "forward" : "backward", turn.micro_batch);
    if (plan_.stages.size() > 1) name += fmt::format(", stage {}", turn.stage);
    events_.add_slice(compute_, {"wait", "wait for weights", begin - shape.lead, begin});
    TraceLane inside = events_.add_slice(compute_, {"turn", name, begin, end});
    events_.add_slice(compute_, {"wait", "wait for gradients", end, end + shape.trail});
    if (!is_at_ends(turn.micro_batch, with_blocks_, plan_.micro_batches)) return;
    for (const TurnPiece& piece : shape.work) {
      const Block& block = plan_.stages[piece.stage].blocks[piece.block];
      const TraceLane lane =
          events_.add_slice(inside, {"block", block.name, begin + piece.begin, begin + piece.end});
      if (is_at_ends(turn.micro_batch, with_operators_, plan_.micro_batches))
        add_parts(lane, piece, begin);
    }
    events_.add_slice(
        inside,
        {"collective", turn.is_forward ? "send to the next stage" : "send to the stage before",
         end - shape.crossing, end});
    for (const TurnPiece& piece : shape.traffic) {
      const bool fetches = piece.kind == StreamSpan::Kind::kFetch;
      events_.add_slice(traffic_, {"traffic",
                                   fmt::format("{} of {}", fetches ? "weights" : "gradients",
                                               plan_.stages[piece.stage].blocks[piece.block].name),
                                   begin + piece.begin, begin + piece.end});
    }
  }

  // What is left of the block goes to the host, to adding up gradients, and to traffic beside it.
  void add_parts(TraceLane lane, const TurnPiece& piece, double turn_begin) {
    const Block& block = plan_.stages[piece.stage].blocks[piece.block];
    const int segment = segments_[piece.stage][piece.block];
    const bool later = block.repeat > 0;
    const auto [entry, is_new] = parts_.try_emplace({segment, later});
    if (is_new) entry->second = parts_of_block(pricer_, decisions_, breakdown_, segment, later);
    double now = turn_begin + piece.begin;
    const auto add = [&](std::string_view category, std::string_view name, double seconds,
                         std::string_view cause) {
      events_.add_slice(lane, {category, name, now, now + seconds, cause});
      now += seconds;
    };
    const SegmentCost& costs = breakdown_.ledger.segments[segment];
    if (!piece.is_forward)
      add("recompute", "recompute", (later ? costs.later : costs.first).again[block.recompute], "");
    for (const BlockPart& part :
         piece.is_forward ? entry->second.forward : entry->second.backward) {
      if (part.op == kNoOperator) {
        add("collective", part.label, part.seconds, part.cause);
      } else {
        add("operator", plan_.graph.operators[block.instructions[part.op].op].name, part.seconds,
            "");
      }
    }
  }

  const Plan& plan_;
  const Decisions& decisions_;
  const Breakdown& breakdown_;
  const StepTimeline& timeline_;
  Pricer pricer_;
  int64_t with_blocks_;  // micro-batches
  int64_t with_operators_;
  std::vector<std::vector<int>> segments_;            // by stage, then block
  std::map<std::pair<int, bool>, BlockParts> parts_;  // by segment, and whether a later repeat
  TraceEvents events_;
  TraceLane compute_;
  TraceLane traffic_;
};

}  // namespace

std::string trace_json(const Plan& plan, const Decisions& decisions, const Breakdown& breakdown,
                       const StepTimeline& timeline, const std::stop_token& stop) {
  return StepTracer(plan, decisions, breakdown, timeline, stop).json();
}

}  // namespace shardplan
