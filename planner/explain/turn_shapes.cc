#include "planner/explain/turn_shapes.h"

#include <algorithm>
#include <span>
#include <utility>

#include "planner/plan/positions.h"

namespace shardplan {
namespace {

// One micro-batch at one position: forward through all its stages, and back.
class Lap {
 public:
  // An `edge` lap is both the first and the last of its step.
  Lap(const Decisions& decisions, const Ledger& ledger, int position, bool edge)
      : overlap_(traits_of(decisions.setting.job.runtime).overlap) {
    std::vector<TimedBlock> blocks;
    std::vector<TurnPiece> forwards;
    const auto pp = static_cast<int>(decisions.setting.mesh.pp);
    for (int stage = position; stage < count(decisions.staging); stage += pp) {
      int block = 0;
      for_each_run(ledger, decisions.staging[stage], [&](const BlockRun& run) {
        blocks.push_back(timed_block(run));
        for (int repeat = 0; repeat < run.repeats; ++repeat) {
          forwards.push_back({.stage = stage, .block = block++});
        }
      });
    }
    for (const StreamSpan& span : stream_spans(blocks, edge, edge)) {
      const bool is_forward = span.visit < count(forwards);
      const TurnPiece& place =
          forwards[is_forward ? span.visit : (2 * count(forwards)) - 1 - span.visit];
      (span.kind == StreamSpan::Kind::kWork ? work_ : traffic_)
          .push_back({span.kind, place.stage, place.block, is_forward, span.begin, span.end});
    }
  }

  // In the lap's order, without their crossings.
  std::vector<TurnShape> turns() const {
    std::vector<TurnShape> shapes;
    double opens = 0;
    for (auto first = work_.begin(); first != work_.end();) {
      const auto last = std::find_if(first, work_.end(), [&](const TurnPiece& piece) {
        return piece.stage != first->stage || piece.is_forward != first->is_forward;
      });
      double closes = std::prev(last)->end;
      if (last == work_.end() && !traffic_.empty()) closes = std::max(closes, traffic_.back().end);
      shapes.push_back(window({first, last}, std::exchange(opens, closes), closes));
      first = last;
    }
    return shapes;
  }

 private:
  TurnShape window(std::span<const TurnPiece> work, double opens, double closes) const {
    TurnShape shape = {.work = {work.begin(), work.end()}};
    for (auto piece = std::ranges::upper_bound(traffic_, opens, {}, &TurnPiece::end);
         piece != traffic_.end() && piece->begin < closes; ++piece) {
      TurnPiece& clipped = shape.traffic.emplace_back(*piece);
      clipped.begin = std::max(clipped.begin, opens);
      clipped.end = std::min(clipped.end, closes);
    }
    // One stream or the other is always busy, so what they do beyond the window they do together.
    const double length = closes - opens;
    const double together = std::max(0.0, busy(shape.work) + busy(shape.traffic) - length);
    const double stretch = length > 0 ? 1 + ((1 - overlap_) * together / length) : 1;
    const double origin = work.front().begin;
    for (std::vector<TurnPiece>* pieces : {&shape.work, &shape.traffic}) {
      for (TurnPiece& piece : *pieces) {
        piece.begin = (piece.begin - origin) * stretch;
        piece.end = (piece.end - origin) * stretch;
      }
    }
    shape.lead = (origin - opens) * stretch;
    shape.seconds = shape.work.back().end;
    shape.trail = (closes - work.back().end) * stretch;
    return shape;
  }

  static double busy(const std::vector<TurnPiece>& pieces) {
    double seconds = 0;
    for (const TurnPiece& piece : pieces) seconds += piece.end - piece.begin;
    return seconds;
  }

  double overlap_;
  std::vector<TurnPiece> work_;
  std::vector<TurnPiece> traffic_;
};

// The estimate pays once for the traffic that runs once a step, and not again at each stage that a
// micro-batch passes. So what that adds goes before a forward, or after a backward.
TurnShape with_edge_traffic(TurnShape shape, TurnShape edge) {
  const double extra = std::max(
      0.0, (edge.lead + edge.seconds + edge.trail) - (shape.lead + shape.seconds + shape.trail));
  (shape.work.front().is_forward ? shape.lead : shape.trail) += extra;
  shape.traffic = std::move(edge.traffic);
  for (TurnPiece& piece : shape.traffic) {
    piece.begin += edge.lead - shape.lead;
    piece.end += edge.lead - shape.lead;
  }
  return shape;
}

TurnShape with_crossing(TurnShape shape, const Send& crossing) {
  shape.crossing = crossing.seconds;
  shape.seconds += crossing.seconds;
  return shape;
}

}  // namespace

std::vector<StageShapes> turn_shapes(const Decisions& decisions, const Ledger& ledger) {
  std::vector<StageShapes> shapes(decisions.staging.size());
  for (int position = 0; position < decisions.setting.mesh.pp; ++position) {
    const std::vector<TurnShape> steady = Lap(decisions, ledger, position, false).turns();
    const std::vector<TurnShape> edge = Lap(decisions, ledger, position, true).turns();
    for (int turn = 0; turn < count(steady); ++turn) {
      const TurnPiece& first = steady[turn].work.front();
      const Send crossing = crossing_after(decisions.setting, ledger, decisions.staging,
                                           first.is_forward ? first.stage : first.stage - 1);
      StageShapes& stage = shapes[first.stage];
      (first.is_forward ? stage.forward : stage.backward) = with_crossing(steady[turn], crossing);
      (first.is_forward ? stage.first_forward : stage.last_backward) =
          with_crossing(with_edge_traffic(steady[turn], edge[turn]), crossing);
    }
  }
  return shapes;
}

}  // namespace shardplan
