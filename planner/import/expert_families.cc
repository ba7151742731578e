// Mixtures of experts. All share Llama's fields.
#include "base/errors.h"
#include "planner/import/families.h"

namespace shardplan {
namespace {

// The model's activation, under the name that the `experts` operator has for it.
ActivationFunction expert_activation(const ModelConfig& config, const Decoder& model) {
  const auto& [kind, attributes] = model.activation;
  if (kind != "silu" && kind != "gelu" && kind != "relu") {
    config.at("hidden_act").reject("silu, relu or a form of gelu in a model with experts");
  }
  return {attributes.contains("approximate") ? "gelu_tanh" : kind};
}

struct ExpertDefaults {
  int64_t count = 0;
  std::optional<int64_t> per_token;  // otherwise the config must say
};

// Gives every layer experts, as wide as the MLP.
void read_experts(const ModelConfig& config, std::string_view count_key,
                  const ExpertDefaults& defaults, Decoder& model) {
  constexpr std::string_view kPerToken = "num_experts_per_tok";
  Experts& experts = model.experts;
  experts.count = config.main_size(count_key, kMaxExperts, defaults.count);
  experts.per_token = defaults.per_token
                          ? config.main_size(kPerToken, kMaxExperts, *defaults.per_token)
                          : config.at(kPerToken).integer(1, kMaxExperts);
  if (experts.per_token > experts.count) {
    refuse("{} ({}) must be at most {} ({})", kPerToken, experts.per_token, count_key,
           experts.count);
  }
  experts.width = model.mlp_width;
  experts.activation = expert_activation(config, model);
  for (DecoderLayer& layer : model.layers) layer.has_experts = true;
}

Decoder describe_mixtral(const ModelConfig& config) {
  Decoder model = llama_like(config, {.mlp_width = 14336,
                                      .max_positions = 131072,
                                      .key_value_heads = 8,
                                      .norm_epsilon = 1e-5,
                                      .rotary_theta = 1e6});
  read_experts(config, config.spelling("num_local_experts", "num_experts"), {8, 2}, model);
  model.experts.normalises_weights = true;
  config.apply_window(model, config.nullable_size("sliding_window", kMaxPositions, {}), 0);
  return model;
}

void keep_qwen_layers_dense(const ModelConfig& config, std::vector<DecoderLayer>& layers) {
  const int64_t step = config.size("decoder_sparse_step", kMaxLayers, 1);
  for (int i = 0; i < count(layers); ++i) layers[i].has_experts = (i + 1) % step == 0;
  const auto dense = config.find("mlp_only_layers");
  if (!dense) return;
  for (const JsonField& entry : dense->items()) {
    const int64_t layer = entry.integer(0, kMaxLayers);
    if (layer < count(layers)) layers[layer].has_experts = false;
  }
}

Decoder describe_qwen3_moe(const ModelConfig& config) {
  Decoder model = llama_like(config, {.layers = 24,
                                      .vocabulary = 151936,
                                      .hidden = 2048,
                                      .mlp_width = 6144,
                                      .max_positions = 32768,
                                      .key_value_heads = 4});
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", false);
  model.normalises_heads = true;
  config.apply_window(model, qwen_window(config), 0);
  config.pass_over({"max_window_layers"});
  read_experts(config, config.spelling("num_experts", "num_local_experts"), {128, 8}, model);
  model.experts.width = config.main_size("moe_intermediate_size", kMaxWidth, 768);
  model.experts.normalises_weights = config.flag("norm_topk_prob", false);
  keep_qwen_layers_dense(config, model.layers);
  return model;
}

Decoder describe_gpt_oss(const ModelConfig& config) {
  Decoder model = llama_like(config, {.layers = 36,
                                      .vocabulary = 201088,
                                      .hidden = 2880,
                                      .mlp_width = 2880,
                                      .max_positions = 131072,
                                      .heads = 64,
                                      .key_value_heads = 8,
                                      .head_size = 64,
                                      .norm_epsilon = 1e-5,
                                      .rotary_theta = 150'000});
  model.names.router = "router";
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", true);
  model.has_sinks = true;
  config.pass_over({"experts_per_token"});
  config.apply_window(model, config.nullable_size("sliding_window", kMaxPositions, 128), 0, 2);
  read_experts(config, config.spelling("num_local_experts", "num_experts"), {128, 4}, model);
  model.experts.scoring = Scoring::kSoftmaxOfChosen;
  model.experts.biased = model.experts.interleaved = true;
  model.experts.activation = {"clamped_swiglu",
                              {{"alpha", config.positive("swiglu_alpha", 1.702)},
                               {"limit", config.positive("swiglu_limit", 7)}}};
  return model;
}

void read_latent_attention(const ModelConfig& config, Decoder& model) {
  const LatentAttention latent = {
      .query_rank = config.nullable_size("q_lora_rank", kMaxWidth, 1536),
      .key_value_rank = config.size("kv_lora_rank", kMaxWidth, 512),
      .rotary_size = config.size("qk_rope_head_dim", kMaxHeadSize, 64),
      .value_size = config.size("v_head_dim", kMaxHeadSize, 128)};
  const int64_t plain_size = config.size("qk_nope_head_dim", kMaxHeadSize, 128);
  expect_pairs("qk_rope_head_dim", latent.rotary_size);
  expect_pairs("qk_nope_head_dim", plain_size);
  model.latent = latent;
  model.key_value_heads = model.heads;
  model.head_size = plain_size + latent.rotary_size;
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", false);
}

struct DeepseekDefaults {
  LlamaDefaults llama;
  std::string_view other_count_key;
  ExpertDefaults experts;
  int64_t expert_width = 0;
  int64_t shared_experts = 0;
  int64_t dense_layers = 0;
  bool normalises_weights = false;
  double weight_scale = 1;
};

Decoder deepseek_like(const ModelConfig& config, const DeepseekDefaults& defaults) {
  Decoder model = llama_like_but_for_heads(config, defaults.llama);
  read_latent_attention(config, model);
  config.pass_over({"head_dim", "qk_head_dim", "num_key_value_heads", "ep_size", "n_group",
                    "topk_group", "topk_method", "scoring_func"});
  if (config.size("moe_layer_freq", kMaxLayers, 1) != 1) {
    config.at("moe_layer_freq").reject("1, as in transformers");
  }
  read_experts(config, config.spelling("n_routed_experts", defaults.other_count_key),
               defaults.experts, model);
  Experts& experts = model.experts;
  experts.width = config.main_size("moe_intermediate_size", kMaxWidth, defaults.expert_width);
  experts.shared =
      config.size_or_zero("n_shared_experts", kMaxWidth / experts.width, defaults.shared_experts);
  experts.normalises_weights = config.flag("norm_topk_prob", defaults.normalises_weights);
  experts.weight_scale = config.positive("routed_scaling_factor", defaults.weight_scale);
  const int64_t dense =
      config.size_or_zero("first_k_dense_replace", kMaxLayers, defaults.dense_layers);
  for (int i = 0; i < count(model.layers); ++i) model.layers[i].has_experts = i >= dense;
  return model;
}

Decoder describe_deepseek_v2(const ModelConfig& config) {
  Decoder model = deepseek_like(config, {.llama = {.vocabulary = 102400},
                                         .other_count_key = "num_experts",
                                         .experts = {.count = 64},
                                         .expert_width = 1407,
                                         .shared_experts = 2});
  model.mlp_bias = config.flag("mlp_bias", false);
  return model;
}

Decoder describe_deepseek_v3(const ModelConfig& config) {
  Decoder model = deepseek_like(config, {.llama = {.layers = 61,
                                                   .vocabulary = 129280,
                                                   .hidden = 7168,
                                                   .mlp_width = 18432,
                                                   .max_positions = 4096,
                                                   .heads = 128},
                                         .other_count_key = "num_local_experts",
                                         .experts = {256, 8},
                                         .expert_width = 2048,
                                         .shared_experts = 1,
                                         .dense_layers = 3,
                                         .normalises_weights = true,
                                         .weight_scale = 2.5});
  model.experts.scoring = Scoring::kSigmoid;
  return model;
}

}  // namespace

std::vector<ModelFamily> expert_families() {
  return {{"mixtral", "MixtralForCausalLM", describe_mixtral},
          {"qwen3_moe", "Qwen3MoeForCausalLM", describe_qwen3_moe},
          {"gpt_oss", "GptOssForCausalLM", describe_gpt_oss},
          {"deepseek_v2", "DeepseekV2ForCausalLM", describe_deepseek_v2},
          {"deepseek_v3", "DeepseekV3ForCausalLM", describe_deepseek_v3}};
}

}  // namespace shardplan
