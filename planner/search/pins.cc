#include "planner/search/pins.h"

#include <array>

#include "base/errors.h"

namespace shardplan {
namespace {

struct Degree {
  std::string_view name;
  std::optional<int64_t> Pins::* pin;
  bool searched = true;
};

constexpr std::array<Degree, 8> kDegrees = {{{"dp", &Pins::dp},
                                             {"tp", &Pins::tp},
                                             {"micro_batch", &Pins::micro_batch},
                                             {"shard_degree", &Pins::shard_degree},
                                             {"cp", &Pins::cp, false},
                                             {"ep", &Pins::ep, false},
                                             {"pp", &Pins::pp, false},
                                             {"virtual_stages", &Pins::virtual_stages, false}}};

constexpr int kMostLayoutPins = 1000;

void check_ranges(const Pins& pins) {
  for (const Degree& degree : kDegrees) {
    const int64_t value = (pins.*degree.pin).value_or(1);
    if (value < 1 || value > kMaxGlobalBatch) {
      refuse("{}: {} is outside 1 to {}", degree.name, value, kMaxGlobalBatch);
    }
    if (value > 1 && !degree.searched) {
      refuse("{}: {} cannot be planned; plans have one stage, and only dp and tp can exceed 1",
             degree.name, value);
    }
  }
  if (pins.zero && (*pins.zero < 0 || *pins.zero > 3)) {
    refuse("zero: {} is outside 0 to 3", *pins.zero);
  }
  if (count(pins.layouts) > kMostLayoutPins) {
    refuse("pin: {} are given; the limit is {}", pins.layouts.size(), kMostLayoutPins);
  }
}

}  // namespace

void check_pins(const Pins& pins, const Job& job) {
  check_ranges(pins);
  if (!pins.layouts.empty() && traits_of(job.runtime).classic_only) {
    refuse("pin: this runtime runs only classic layouts, so pin their degrees instead");
  }
  const int64_t devices = device_count(job.cluster);
  if (pins.dp && pins.tp && *pins.dp * *pins.tp != devices) {
    refuse("dp x tp: {} x {} is {}, but the cluster has {} devices", *pins.dp, *pins.tp,
           *pins.dp * *pins.tp, devices);
  }
  for (const auto& [name, pin] : {std::pair("dp", pins.dp), std::pair("tp", pins.tp)}) {
    if (devices % pin.value_or(1) == 0) continue;
    refuse("{}: {} does not divide the cluster's {} devices", name, pin.value_or(1), devices);
  }
  const int64_t most_dp = pins.dp.value_or(devices / pins.tp.value_or(1));
  if (pins.shard_degree && most_dp % *pins.shard_degree != 0) {
    refuse("shard_degree: {} does not divide {} data-parallel ranks", *pins.shard_degree, most_dp);
  }
  if (pins.shard_degree == 1 && pins.zero > 0 && most_dp > 1) {
    refuse("shard_degree: 1 leaves nothing for zero {} to split over", pins.zero.value_or(0));
  }
}

}  // namespace shardplan
