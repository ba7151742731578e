// The model families that a config can describe.
#pragma once

#include <span>
#include <string_view>

#include "planner/import/decoder.h"
#include "planner/import/model_config.h"

namespace shardplan {

struct ModelFamily {
  std::string_view model_type;
  std::string_view architecture;  // its causal language model's class
  Decoder (*describe)(const ModelConfig&);
};

std::span<const ModelFamily> model_families();

}  // namespace shardplan
