#include "planner/search/waves.h"

#include <algorithm>

#include "base/parallel.h"

namespace shardplan {
namespace {

// In all the tables of one wave. This bounds a search's memory on any number of threads.
constexpr int kMostOperatorsAtOnce = 40'000;

}  // namespace

int Waves::width(int wanted) const {
  return std::min(wanted, std::max(1, kMostOperatorsAtOnce / operators_));
}

std::vector<std::string> Waves::run(int size, const Piece& piece) {
  const int64_t share = (options_.work_limit - spent_) / std::max(size, 1);
  std::vector<Effort> efforts(size, Effort(options_.stop, share));
  std::vector<Finalists> results(size, finalists_);
  std::vector<std::string> refusals(size);
  parallel_for(size, options_.threads, [&](int index) {
    throw_if_stopped(options_.stop);
    try {
      piece(index, results[index], efforts[index]);
    } catch (const BadInput& refusal) {
      refusals[index] = refusal.what();
    }
  });
  for (Finalists& result : results) finalists_.merge(std::move(result));
  for (const Effort& effort : efforts) {
    spent_ += effort.spent();
    cut_short_ = cut_short_ || effort.gave_up();
  }
  std::erase(refusals, "");
  return refusals;
}

}  // namespace shardplan
