// The frameworks that a plan can be made for, and what each cannot run.
#pragma once

#include <cstdint>
#include <string_view>

namespace shardplan {

enum class Target : uint8_t { kTorch, kJax, kMindSpore, kMegatron, kTorchtitan };

// As the command line has it, such as "mindspore".
std::string_view target_name(Target target);

}  // namespace shardplan
