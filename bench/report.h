// The benchmarks' shared way of measuring and of printing a figure beside its target.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <string_view>
#include <vector>

#include <fmt/core.h>

namespace shardplan::bench {

constexpr int kRuns = 5;

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The median over kRuns of the CPU time of all this process's threads.
template <typename Work>
double cpu_seconds(Work work) {
  std::vector<double> seconds;
  for (int run = 0; run < kRuns; ++run) {
    const std::clock_t start = std::clock();
    work();
    seconds.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return median(seconds);
}

// Of one run, by the clock on the wall.
template <typename Work>
double wall_seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Report {
 public:
  static void heading(std::string_view text) { fmt::print("\n{}\n", text); }

  static void figure(std::string_view what, double value, std::string_view unit) {
    fmt::print("  {:<62}{:>9.3f} {}\n", what, value, unit);
  }

  void target(std::string_view what, double value, std::string_view unit, double most) {
    missed_ += value > most ? 1 : 0;
    fmt::print("  {:<62}{:>9.3f} {:<6} at most {}: {}\n", what, value, unit, most,
               value > most ? "MISSED" : "met");
  }

  int missed() const { return missed_; }

 private:
  int missed_ = 0;
};

void bench_cancel(Report& report);
void bench_planning(Report& report);
void bench_reshard(Report& report);
void bench_scale(Report& report);
void bench_service(Report& report);
void bench_speedups(Report& report);

}  // namespace shardplan::bench
