// usage: shardplan-time-solver PROBLEM COST
// Prints the median seconds that solve() takes on a problem in memory: until it reports an answer
// of at most COST, and until it returns.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <fstream>
#include <iterator>
#include <string>

#include "bench/report.h"
#include "planner/solver/contest_file.h"
#include "planner/solver/solve.h"

namespace shardplan::bench {
namespace {

void time_solver(const solver::Problem& problem, solver::Cost goal) {
  std::vector<double> reached(kRuns, HUGE_VAL);
  std::vector<double> ended(kRuns);
  for (int run = 0; run < kRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    const auto note = [&](const solver::Solution& best) {
      const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
      if (best.cost <= goal) reached[run] = std::min(reached[run], seconds.count());
    };
    ended[run] = wall_seconds([&] { solver::solve(problem, {.threads = 0, .on_progress = note}); });
  }
  fmt::print("{} {}\n", median(reached), median(ended));
}

}  // namespace
}  // namespace shardplan::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: shardplan-time-solver PROBLEM COST");
  std::ifstream file(argv[1], std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  shardplan::bench::time_solver(shardplan::solver::read_problem(bytes), std::stoll(argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
