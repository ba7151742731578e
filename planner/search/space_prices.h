// The additive time and memory of each option in a space.
#pragma once

#include <cstdint>
#include <vector>

#include "planner/search/space.h"

namespace shardplan {

SpaceNode operator_node(Pricer& pricer, OperatorId op, const std::vector<Candidate>& candidates);

// A delivery that is gathered again keeps `regather_bytes` instead of its own.
SpaceNode use_node(const Pricer& pricer, const UseSite& site,
                   const std::vector<Delivery>& deliveries, int64_t regather_bytes);

SpaceNode storage_node(Pricer& pricer, TensorId tensor, const std::vector<StorageOption>& options);

// Bringing a tensor to a use and its gradient back, `times` in each micro-batch.
Price arrival_price(Pricer& pricer, const UseSite& site, const Placement& origin,
                    const Placement& delivered, bool regather, int times);

}  // namespace shardplan
