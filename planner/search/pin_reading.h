// What pins say before any job or mesh is known.
#pragma once

#include <array>
#include <string_view>

#include "planner/search/pins.h"

namespace shardplan {

struct DegreePin {
  std::string_view name;
  std::optional<int64_t> Pins::* pin;
};

constexpr std::array<DegreePin, 8> kDegreePins = {{{"dp", &Pins::dp},
                                                   {"tp", &Pins::tp},
                                                   {"micro_batch", &Pins::micro_batch},
                                                   {"shard_degree", &Pins::shard_degree},
                                                   {"cp", &Pins::cp},
                                                   {"ep", &Pins::ep},
                                                   {"pp", &Pins::pp},
                                                   {"virtual_stages", &Pins::virtual_stages}}};

// Throws BadInput, naming the pin, if one has a value that no job allows.
void check_pin_ranges(const Pins& pins);

// Whether a layout pin's glob names this parameter, or this output of `writer`.
bool pin_fits(const Graph& graph, TensorId id, OperatorId writer, const std::string& glob);

}  // namespace shardplan
