// Time to plan one reshard, over random pairs of layouts.
#include "device_matrix/reshard.h"

#include <random>
#include <vector>

#include "bench/report.h"

namespace shardplan::bench {
namespace {

constexpr int kLayoutPairs = 400;

// Each axis splits a dimension or is unused. In a source it may be a pending sum too.
Layout random_layout(const DeviceMatrix& matrix, int dims, bool may_be_pending,
                     std::mt19937& random) {
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  Layout layout = whole_layout(dims);
  for (const AxisId axis : all_axes(matrix)) {
    const int use = below(dims + (may_be_pending ? 2 : 1));
    if (use > dims) layout.pending.insert(axis);
    if (use >= dims) continue;
    Cuts& cuts = layout.dims[use];
    cuts.insert(cuts.begin() + below(count(cuts) + 1), cut_along(matrix, axis));
  }
  return layout;
}

std::vector<double> reshard_milliseconds(const DeviceMatrix& matrix, const Shape& shape) {
  const CollectivePrice price = price_by_volume(matrix);
  std::mt19937 random(1);
  std::vector<double> milliseconds;
  for (int pair = 0; pair < kLayoutPairs; ++pair) {
    const Layout from = random_layout(matrix, count(shape), /*may_be_pending=*/true, random);
    const Layout to = random_layout(matrix, count(shape), /*may_be_pending=*/false, random);
    milliseconds.push_back(1e3 * cpu_seconds([&] { plan_reshard(shape, 2, from, to, price); }));
  }
  return milliseconds;
}

}  // namespace

void bench_reshard(Report& report) {
  const DeviceMatrix matrix = parse_device_matrix("w=2,x=4,y=4,z=8");
  Report::heading(
      fmt::format("A reshard on {}; {} random pairs of layouts", to_text(matrix), kLayoutPairs));
  const std::vector<double> three = reshard_milliseconds(matrix, {256, 8192, 4096});
  report.target("three dimensions, median", median(three), "ms", 1);
  report.target("three dimensions, worst", std::ranges::max(three), "ms", 1);
  const std::vector<double> four = reshard_milliseconds(matrix, {256, 8192, 256, 256});
  report.target("four dimensions, median", median(four), "ms", 1);
  Report::figure("four dimensions, worst", std::ranges::max(four), "ms");
}

}  // namespace shardplan::bench
