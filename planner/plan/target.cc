#include "planner/plan/target.h"

#include <array>

namespace shardplan {

std::string_view target_name(Target target) {
  constexpr std::array kNames = {"torch", "jax", "mindspore", "megatron", "torchtitan"};
  return kNames.at(static_cast<size_t>(target));
}

}  // namespace shardplan
