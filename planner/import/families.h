// The model families that a config can describe. Their defaults and module names follow their
// classes in Hugging Face's transformers.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "planner/import/decoder.h"
#include "planner/import/model_config.h"

namespace shardplan {

struct ModelFamily {
  std::string_view model_type;
  std::string_view architecture;  // its causal language model's class
  Decoder (*describe)(const ModelConfig&);
};

std::vector<ModelFamily> gpt_families();
std::vector<ModelFamily> llama_families();
std::vector<ModelFamily> expert_families();

// The defaults that differ among the families that share Llama's fields.
struct LlamaDefaults {
  int64_t layers = 32;
  int64_t vocabulary = 32000;
  int64_t hidden = 4096;
  int64_t mlp_width = 11008;
  int64_t max_positions = 2048;
  int64_t heads = 32;
  std::optional<int64_t> key_value_heads;  // otherwise one per head
  std::optional<int64_t> head_size;        // otherwise a head's share of the hidden size
  double norm_epsilon = 1e-6;
  double rotary_theta = 10'000;
  bool tied_head = false;
};

// Reads Llama's fields: all of them, or all but `num_key_value_heads` and `head_dim`.
Decoder llama_like(const ModelConfig& config, const LlamaDefaults& defaults);
Decoder llama_like_but_for_heads(const ModelConfig& config, const LlamaDefaults& defaults);

// Qwen's configs state a window even where it is off.
std::optional<int64_t> qwen_window(const ModelConfig& config);

}  // namespace shardplan
