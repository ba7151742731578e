#include "planner/search/pin_reading.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

struct Degree {
  std::string_view name;
  std::optional<int64_t> Pins::* pin;
};

constexpr std::array<Degree, 8> kDegrees = {{{"dp", &Pins::dp},
                                             {"tp", &Pins::tp},
                                             {"micro_batch", &Pins::micro_batch},
                                             {"shard_degree", &Pins::shard_degree},
                                             {"cp", &Pins::cp},
                                             {"ep", &Pins::ep},
                                             {"pp", &Pins::pp},
                                             {"virtual_stages", &Pins::virtual_stages}}};

constexpr int kMostLayoutPins = 1000;

}  // namespace

void check_pin_ranges(const Pins& pins) {
  for (const Degree& degree : kDegrees) {
    const int64_t value = (pins.*degree.pin).value_or(1);
    if (value < 1 || value > kMaxGlobalBatch) {
      refuse("{}: {} is outside 1 to {}", degree.name, value, kMaxGlobalBatch);
    }
  }
  if (pins.zero && (*pins.zero < 0 || *pins.zero > 3)) {
    refuse("zero: {} is outside 0 to 3", *pins.zero);
  }
  if (count(pins.layouts) > kMostLayoutPins) {
    refuse("pin: {} are given; the limit is {}", pins.layouts.size(), kMostLayoutPins);
  }
}

bool pin_fits(const Graph& graph, TensorId id, OperatorId writer, const std::string& glob) {
  const Tensor& tensor = graph.tensors[id];
  const auto matches = [&](const std::string& name) { return matches_glob(glob, name); };
  if (writer != kNoOperator) return matches(tensor.name) || matches(graph.operators[writer].name);
  return tensor.kind == TensorKind::kParameter &&
         (matches(tensor.name) || std::ranges::any_of(tensor.aliases, matches));
}

}  // namespace shardplan
