#include "planner/search/pin_reading.h"

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

constexpr int kMostLayoutPins = 1000;

}  // namespace

void check_pin_ranges(const Pins& pins) {
  for (const DegreePin& degree : kDegreePins) {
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
