// Running independent pieces of work on several threads.
#pragma once

#include <functional>

namespace shardplan {

// Calls work(0) to work(pieces - 1), each once, on up to `threads` threads (0: one per core).
// If pieces throw, the lowest one's exception is rethrown, so errors do not depend on timing.
void parallel_for(int pieces, int threads, const std::function<void(int)>& work);

}  // namespace shardplan
