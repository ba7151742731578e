// Carries out a reshard on made-up data, element by element.
#pragma once

#include <cstdint>
#include <span>

#include "device_matrix/reshard.h"

namespace shardplan {

// Throws std::logic_error unless the steps lead from `from` to `to`, each does only what its kind
// allows with what its group holds, and the tensor ends with its first values. Returns the most
// elements that any device held.
int64_t replay(const DeviceMatrix& matrix, const Shape& shape, const Layout& from, const Layout& to,
               std::span<const Step> steps);

}  // namespace shardplan
