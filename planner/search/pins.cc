#include "planner/search/pins.h"

#include <functional>
#include <numeric>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "device_matrix/device_matrix.h"
#include "planner/search/pin_reading.h"

namespace shardplan {
namespace {

// The pinned ones of dp, cp, tp and pp must leave a whole number of devices to the others.
void check_product(const Pins& pins, int64_t devices) {
  std::vector<std::string_view> names;
  std::vector<int64_t> degrees;
  for (const auto& [name, pin] : {std::pair("dp", pins.dp), std::pair("cp", pins.cp),
                                  std::pair("tp", pins.tp), std::pair("pp", pins.pp)}) {
    if (!pin || (pin == 1 && (name == std::string_view("cp") || name == std::string_view("pp"))))
      continue;
    names.emplace_back(name);
    degrees.push_back(*pin);
  }
  const bool is_over = std::accumulate(degrees.begin(), degrees.end(), 1.0, std::multiplies()) >
                       static_cast<double>(kMaxDevices);
  if (is_over)
    refuse("{}: {} is more than any cluster has", fmt::join(names, " x "),
           fmt::join(degrees, " x "));
  const bool leaves_none = pins.dp && pins.cp && pins.tp && pins.pp;
  if ((leaves_none && product(degrees) != devices) ||
      (pins.dp && pins.tp && product(degrees) > devices)) {
    refuse("{}: {} is {}, but the cluster has {} devices", fmt::join(names, " x "),
           fmt::join(degrees, " x "), product(degrees), devices);
  }
  if (devices % product(degrees) != 0) {
    refuse("{}: {} does not divide the cluster's {} devices", fmt::join(names, " x "),
           fmt::join(degrees, " x "), devices);
  }
}

}  // namespace

void check_pins(const Pins& pins, const Job& job) {
  check_pin_ranges(pins);
  if (!pins.layouts.empty() && traits_of(job.runtime).classic_only) {
    refuse("pin: this runtime runs only classic layouts, so pin their degrees instead");
  }
  check_product(pins, device_count(job.cluster));
  const int64_t most_dp = pins.dp.value_or(device_count(job.cluster) / pins.cp.value_or(1) /
                                           pins.tp.value_or(1) / pins.pp.value_or(1));
  const int64_t ep = pins.ep.value_or(1);
  if (most_dp % ep != 0) refuse("ep: {} does not divide {} data-parallel ranks", ep, most_dp);
  if (pins.shard_degree > 1 && pins.shard_degree.value_or(1) % ep != 0) {
    refuse("shard_degree: {} must be 1 or a multiple of ep, which is {}",
           pins.shard_degree.value_or(1), ep);
  }
  if (pins.shard_degree && most_dp % *pins.shard_degree != 0) {
    refuse("shard_degree: {} does not divide {} data-parallel ranks", *pins.shard_degree, most_dp);
  }
  if (pins.shard_degree == 1 && pins.zero > 0 && most_dp > 1) {
    refuse("shard_degree: 1 leaves nothing for zero {} to split over", pins.zero.value_or(0));
  }
}

}  // namespace shardplan
