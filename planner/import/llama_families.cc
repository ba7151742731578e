// Llama, and the dense models that share its fields.
#include <cmath>

#include "planner/import/families.h"

namespace shardplan {
namespace {

Decoder qwen_like(const ModelConfig& config, std::optional<int64_t> head_size) {
  Decoder model = llama_like(config, {.vocabulary = 151936,
                                      .mlp_width = 22016,
                                      .max_positions = 32768,
                                      .key_value_heads = 32,
                                      .head_size = head_size});
  config.apply_window(model, qwen_window(config),
                      config.size_or_zero("max_window_layers", kMaxLayers, 28));
  return model;
}

Decoder describe_llama(const ModelConfig& config) {
  Decoder model = llama_like(config, {});
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", false);
  model.mlp_bias = config.flag("mlp_bias", false);
  return model;
}

Decoder describe_mistral(const ModelConfig& config) {
  Decoder model =
      llama_like(config, {.mlp_width = 14336, .max_positions = 131072, .key_value_heads = 8});
  config.apply_window(model, config.nullable_size("sliding_window", kMaxPositions, 4096), 0);
  return model;
}

Decoder describe_qwen2(const ModelConfig& config) {
  Decoder model = qwen_like(config, std::nullopt);
  model.qkv_bias = true;
  return model;
}

Decoder describe_qwen3(const ModelConfig& config) {
  Decoder model = qwen_like(config, 128);
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", false);
  model.normalises_heads = true;
  return model;
}

Decoder describe_gemma2(const ModelConfig& config) {
  config.expect_off("use_bidirectional_attention");
  config.pass_over({"sliding_window_size"});
  Decoder model = llama_like(config, {.layers = 26,
                                      .vocabulary = 256000,
                                      .hidden = 2304,
                                      .mlp_width = 9216,
                                      .max_positions = 8192,
                                      .heads = 8,
                                      .key_value_heads = 4,
                                      .head_size = 256,
                                      .tied_head = true});
  model.names = {.norm_after_attention = "post_attention_layernorm",
                 .mlp_norm = "pre_feedforward_layernorm",
                 .norm_after_mlp = "post_feedforward_layernorm"};
  model.activation = config.activation("hidden_activation", "gelu_pytorch_tanh");
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", false);
  model.embedding_scale = std::sqrt(model.hidden);
  model.score_scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 256));
  model.score_cap = config.nullable_positive("attn_logit_softcapping", 50);
  model.logit_cap = config.nullable_positive("final_logit_softcapping", 30);
  config.apply_window(model, config.nullable_size("sliding_window", kMaxPositions, 4096), 0, 2);
  return model;
}

Decoder describe_phi3(const ModelConfig& config) {
  Decoder model = llama_like(config, {.vocabulary = 32064,
                                      .hidden = 3072,
                                      .mlp_width = 8192,
                                      .max_positions = 4096,
                                      .norm_epsilon = 1e-5});
  model.names = {
      .fused_qkv = "qkv_proj", .fused_gate_up = "gate_up_proj", .activation = "activation_fn"};
  // Queries, keys and values of unequal lengths, one after another, have no cut in common. So a
  // runtime that splits them regroups the rows by head as it loads them.
  model.qkv_by_head = model.key_value_heads != model.heads;
  model.rotary_fraction = config.rotary_fraction("partial_rotary_factor", 1);
  model.residual_dropout = config.fraction("resid_pdrop", 0);
  config.apply_window(model, config.nullable_size("sliding_window", kMaxPositions, {}), 0);
  return model;
}

}  // namespace

std::optional<int64_t> qwen_window(const ModelConfig& config) {
  config.pass_over({"sliding_window"});
  if (!config.flag("use_sliding_window", false)) return std::nullopt;
  return config.nullable_size("sliding_window", kMaxPositions, 4096);
}

Decoder llama_like_but_for_heads(const ModelConfig& config, const LlamaDefaults& defaults) {
  Decoder model;
  model.layers.resize(config.main_size("num_hidden_layers", kMaxLayers, defaults.layers));
  model.vocabulary = config.main_size("vocab_size", kMaxVocabulary, defaults.vocabulary);
  model.hidden = config.main_size("hidden_size", kMaxWidth, defaults.hidden);
  model.mlp_width = config.main_size("intermediate_size", kMaxWidth, defaults.mlp_width);
  model.heads = config.main_size("num_attention_heads", kMaxHeads, defaults.heads);
  model.max_positions =
      config.size("max_position_embeddings", kMaxPositions, defaults.max_positions);
  model.norm_epsilon = config.fraction("rms_norm_eps", defaults.norm_epsilon);
  model.rotary_theta = config.rotary_theta("rope_theta", defaults.rotary_theta);
  model.activation = config.activation("hidden_act", "silu");
  model.tied_head = config.flag("tie_word_embeddings", defaults.tied_head);
  model.attention_dropout = config.fraction("attention_dropout", 0);
  return model;
}

Decoder llama_like(const ModelConfig& config, const LlamaDefaults& defaults) {
  Decoder model = llama_like_but_for_heads(config, defaults);
  model.key_value_heads =
      config.nullable_size("num_key_value_heads", kMaxHeads, defaults.key_value_heads)
          .value_or(model.heads);
  exact_quotient("num_attention_heads", model.heads, "num_key_value_heads", model.key_value_heads);

  const auto stated = config.nullable_size("head_dim", kMaxHeadSize, defaults.head_size);
  model.head_size =
      stated ? *stated
             : exact_quotient("hidden_size", model.hidden, "num_attention_heads", model.heads);
  expect_pairs("head_dim, by default hidden_size / num_attention_heads,", model.head_size);
  return model;
}

std::vector<ModelFamily> llama_families() {
  return {{"llama", "LlamaForCausalLM", describe_llama},
          {"mistral", "MistralForCausalLM", describe_mistral},
          {"qwen2", "Qwen2ForCausalLM", describe_qwen2},
          {"qwen3", "Qwen3ForCausalLM", describe_qwen3},
          {"gemma2", "Gemma2ForCausalLM", describe_gemma2},
          {"phi3", "Phi3ForCausalLM", describe_phi3}};
}

}  // namespace shardplan
