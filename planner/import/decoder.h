// A decoder-only transformer as a description, and the one builder that turns it into a graph.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/graph/graph.h"

namespace shardplan {

// A family's module names, by default Llama's. Those in a layer are relative to their parent.
struct ModuleNames {
  std::string_view tokens = "model.embed_tokens";
  std::string_view positions;  // a learned table; without one, positions are rotary
  std::string_view embedding_dropout = "model.dropout";
  std::string_view layers = "model.layers";
  std::string_view attention_norm = "input_layernorm";
  std::string_view attention = "self_attn";
  std::string_view fused_qkv;  // without it: q_proj, k_proj and v_proj
  std::string_view attention_output = "o_proj";
  std::string_view mlp_norm = "post_attention_layernorm";
  std::string_view mlp = "mlp";
  std::string_view gate = "gate_proj";  // without it, the MLP is not gated
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
  std::string_view activation = "act_fn";
  std::string_view final_norm = "model.norm";
  std::string_view head = "lm_head";
};

enum class NormKind : uint8_t { kRms, kLayer };

struct ActivationFunction {
  std::string kind;
  Attributes attributes;
};

// What may differ from one layer to the next.
struct DecoderLayer {
  std::optional<int64_t> window;  // how many positions a query sees, its own included
};

struct Decoder {
  ModuleNames names;
  std::vector<DecoderLayer> layers;
  int64_t vocabulary = 0;
  int64_t max_positions = 0;
  int64_t hidden = 0;
  int64_t mlp_width = 0;
  int64_t heads = 0;
  int64_t key_value_heads = 0;
  int64_t head_size = 0;

  NormKind norm = NormKind::kRms;
  double norm_epsilon = 0;
  bool normalises_heads = false;  // of queries and keys
  double rotary_theta = 0;
  ActivationFunction activation;

  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  bool transposed_weights = false;  // a layer's weights are [in, out]
  bool tied_head = false;

  double embedding_dropout = 0;
  double attention_dropout = 0;
  double residual_dropout = 0;
};

// From token ids to the loss, for two samples, in bfloat16.
Graph build_decoder(std::string name, const Decoder& decoder, int64_t sequence_length);

}  // namespace shardplan
