// Measures speed and memory against the project's targets. Exits 1 if one is missed.
#include <cstdio>
#include <exception>

#include "bench/report.h"

int main() try {
  shardplan::bench::Report report;
  shardplan::bench::bench_planning(report);
  shardplan::bench::bench_reshard(report);
  shardplan::bench::bench_service(report);
  return report.missed() == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
