#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "base/cores.h"

namespace shardplan {

void parallel_for(int pieces, int threads, const std::function<void(int)>& work) {
  if (threads == 0) threads = available_cores();
  std::vector<std::exception_ptr> failures(pieces);
  std::atomic<int> next = 0;
  const auto take_pieces = [&] {
    for (int piece = next++; piece < pieces; piece = next++) {
      try {
        work(piece);
      } catch (...) {
        failures[piece] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < std::min(threads, pieces); ++i) others.emplace_back(take_pieces);
    take_pieces();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace shardplan
