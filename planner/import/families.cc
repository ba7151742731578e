// Defaults and module names follow each family's classes in Hugging Face's transformers.
#include "planner/import/families.h"

#include <array>
#include <optional>

#include "base/errors.h"

namespace shardplan {
namespace {

// The defaults that differ among the families that share Llama's fields.
struct LlamaDefaults {
  int64_t vocabulary = 32000;
  int64_t mlp_width = 11008;
  int64_t max_positions = 2048;
  std::optional<int64_t> key_value_heads;  // otherwise one per head
  std::optional<int64_t> head_size;        // otherwise a head's share of the hidden size
};

int64_t exact_quotient(std::string_view whole_key, int64_t whole, std::string_view parts_key,
                       int64_t parts) {
  if (whole % parts != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", whole_key, whole, parts_key, parts);
  }
  return whole / parts;
}

void read_llama_heads(const ModelConfig& config, const LlamaDefaults& defaults, Decoder& model) {
  model.heads = config.main_size("num_attention_heads", kMaxHeads, 32);
  model.key_value_heads =
      config.nullable_size("num_key_value_heads", kMaxHeads, defaults.key_value_heads)
          .value_or(model.heads);
  exact_quotient("num_attention_heads", model.heads, "num_key_value_heads", model.key_value_heads);

  const auto stated = config.nullable_size("head_dim", kMaxHeadSize, defaults.head_size);
  model.head_size =
      stated ? *stated
             : exact_quotient("hidden_size", model.hidden, "num_attention_heads", model.heads);
  if (model.head_size % 2 != 0) {
    refuse(
        "head_dim, by default hidden_size / num_attention_heads, must be even for rotary "
        "positions, not {}",
        model.head_size);
  }
}

Decoder llama_like(const ModelConfig& config, const LlamaDefaults& defaults) {
  Decoder model;
  model.layers.resize(config.main_size("num_hidden_layers", kMaxLayers, 32));
  model.vocabulary = config.main_size("vocab_size", kMaxVocabulary, defaults.vocabulary);
  model.hidden = config.main_size("hidden_size", kMaxWidth, 4096);
  model.mlp_width = config.main_size("intermediate_size", kMaxWidth, defaults.mlp_width);
  model.max_positions =
      config.size("max_position_embeddings", kMaxPositions, defaults.max_positions);
  read_llama_heads(config, defaults, model);
  model.norm_epsilon = config.fraction("rms_norm_eps", 1e-6);
  model.rotary_theta = config.rotary_theta();
  model.activation = config.activation("hidden_act", "silu");
  model.tied_head = config.flag("tie_word_embeddings", false);
  model.attention_dropout = config.fraction("attention_dropout", 0);
  return model;
}

Decoder qwen_like(const ModelConfig& config, std::optional<int64_t> head_size) {
  Decoder model = llama_like(config, {.vocabulary = 151936,
                                      .mlp_width = 22016,
                                      .max_positions = 32768,
                                      .key_value_heads = 32,
                                      .head_size = head_size});
  if (config.flag("use_sliding_window", false)) {
    const auto full_layers = config.fields().find("max_window_layers");
    config.apply_window(model, config.nullable_size("sliding_window", kMaxPositions, 4096),
                        full_layers ? full_layers->integer(0, kMaxLayers) : 28);
  }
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

constexpr ModuleNames kGpt2Names = {.tokens = "transformer.wte",
                                    .positions = "transformer.wpe",
                                    .embedding_dropout = "transformer.drop",
                                    .layers = "transformer.h",
                                    .attention_norm = "ln_1",
                                    .attention = "attn",
                                    .fused_qkv = "c_attn",
                                    .attention_output = "c_proj",
                                    .mlp_norm = "ln_2",
                                    .gate = "",
                                    .up = "c_fc",
                                    .down = "c_proj",
                                    .activation = "act",
                                    .final_norm = "transformer.ln_f"};

void read_gpt2_sizes(const ModelConfig& config, Decoder& model) {
  // GPT-2 has its own names for these, and takes the common ones too.
  const auto size = [&](const char* own, const char* common, int64_t most, int64_t fallback) {
    return config.main_size(config.fields().find(common) ? common : own, most, fallback);
  };
  model.layers.resize(size("n_layer", "num_hidden_layers", kMaxLayers, 12));
  model.hidden = size("n_embd", "hidden_size", kMaxWidth, 768);
  model.heads = model.key_value_heads = size("n_head", "num_attention_heads", kMaxHeads, 12);
  model.max_positions = size("n_positions", "max_position_embeddings", kMaxPositions, 1024);
  model.vocabulary = config.main_size("vocab_size", kMaxVocabulary, 50257);
  model.mlp_width = config.size("n_inner", kMaxWidth, 4 * model.hidden);
  model.head_size = exact_quotient("n_embd", model.hidden, "n_head", model.heads);
}

Decoder describe_gpt2(const ModelConfig& config) {
  if (config.flag("add_cross_attention", false)) {
    refuse("add_cross_attention is not supported; describe the model in a graph file");
  }
  Decoder model = {.names = kGpt2Names, .norm = NormKind::kLayer, .transposed_weights = true};
  read_gpt2_sizes(config, model);
  model.qkv_bias = model.attention_output_bias = model.mlp_bias = true;
  model.norm_epsilon = config.fraction("layer_norm_epsilon", 1e-5);
  model.activation = config.activation("activation_function", "gelu_new");
  model.tied_head = config.flag("tie_word_embeddings", true);
  model.embedding_dropout = config.fraction("embd_pdrop", 0.1);
  model.attention_dropout = config.fraction("attn_pdrop", 0.1);
  model.residual_dropout = config.fraction("resid_pdrop", 0.1);
  return model;
}

constexpr std::array kFamilies = {
    ModelFamily{"gpt2", "GPT2LMHeadModel", describe_gpt2},
    ModelFamily{"llama", "LlamaForCausalLM", describe_llama},
    ModelFamily{"mistral", "MistralForCausalLM", describe_mistral},
    ModelFamily{"qwen2", "Qwen2ForCausalLM", describe_qwen2},
    ModelFamily{"qwen3", "Qwen3ForCausalLM", describe_qwen3},
};

}  // namespace

std::span<const ModelFamily> model_families() { return kFamilies; }

}  // namespace shardplan
