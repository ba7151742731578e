// Graph files of any size.
#pragma once

#include <ostream>

namespace shardplan::bench {

// Residual MLPs of five operators each, and a loss. Unless they `repeat`, no two blocks are alike,
// so nothing folds.
void write_deep_graph(std::ostream& out, int operators, bool repeat);

}  // namespace shardplan::bench
