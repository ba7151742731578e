// Measures speed and memory against the project's targets: the parts named, or else all of them.
// Exits 1 if a target is missed.
#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <span>
#include <string_view>

#include "base/errors.h"
#include "bench/report.h"

namespace shardplan::bench {
namespace {

struct Part {
  std::string_view name;
  void (*run)(Report&);
};

constexpr std::array kParts = {Part{"planning", bench_planning}, Part{"scale", bench_scale},
                               Part{"cancel", bench_cancel},     Part{"reshard", bench_reshard},
                               Part{"service", bench_service},   Part{"speedups", bench_speedups}};

int run_parts(std::span<char*> names) {
  Report report;
  if (names.empty()) {
    for (const Part& part : kParts) part.run(report);
  }
  for (const std::string_view name : names) {
    const auto* part = std::ranges::find(kParts, name, &Part::name);
    if (part == kParts.end()) refuse("no benchmark is named {}", name);
    part->run(report);
  }
  return report.missed() == 0 ? 0 : 1;
}

}  // namespace
}  // namespace shardplan::bench

int main(int argc, char** argv) try {
  return shardplan::bench::run_parts({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
