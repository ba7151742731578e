// The single steps that are worth trying on the way from one layout to another.
#pragma once

#include <functional>
#include <vector>

#include "device_matrix/reshard.h"

namespace shardplan {

struct Move {
  StepKind kind = StepKind::kSlice;
  AxisSet axes;
  Layout to;
  bool detour = false;  // it puts an axis where the target does not have it
};

// Moves add and remove cuts only at the minor end of a dimension, which is exact for uneven shards
// too, and leave alone the cuts that already agree with the target. Those that are no detour
// always lead to it.
std::vector<Move> moves_toward(const Layout& current, const Layout& target, const Shape& shape);

// The same, one at a time in `scratch`, whose memory is used again and again.
using MoveVisitor = std::function<void(const Move&)>;
void visit_moves_toward(const Layout& current, const Layout& target, const Shape& shape,
                        Move& scratch, const MoveVisitor& visit);

}  // namespace shardplan
