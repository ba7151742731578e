// GPT-2 and its descendants: layer norms, a fused QKV projection and an MLP without a gate.
#include "base/errors.h"
#include "planner/import/families.h"

namespace shardplan {
namespace {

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

constexpr ModuleNames kNeoxNames = {.tokens = "gpt_neox.embed_in",
                                    .embedding_dropout = "gpt_neox.emb_dropout",
                                    .layers = "gpt_neox.layers",
                                    .attention = "attention",
                                    .fused_qkv = "query_key_value",
                                    .attention_output = "dense",
                                    .gate = "",
                                    .up = "dense_h_to_4h",
                                    .down = "dense_4h_to_h",
                                    .activation = "act",
                                    .final_norm = "gpt_neox.final_layer_norm"};

constexpr ModuleNames kMptNames = {.tokens = "transformer.wte",
                                   .positions = "transformer.wpe",
                                   .embedding_dropout = "transformer.emb_drop",
                                   .layers = "transformer.blocks",
                                   .attention_norm = "norm_1",
                                   .attention = "attn",
                                   .fused_qkv = "Wqkv",
                                   .attention_output = "out_proj",
                                   .mlp_norm = "norm_2",
                                   .mlp = "ffn",
                                   .gate = "",
                                   .activation = "act",
                                   .final_norm = "transformer.norm_f"};

// A family's own key for a size, and its default. The common key is taken too.
struct OwnSize {
  std::string_view key;
  int64_t fallback = 0;
};

struct GptSizes {
  OwnSize layers;
  OwnSize hidden;
  OwnSize heads;
  int64_t vocabulary = 0;
};

Decoder gpt_like(const ModelConfig& config, const ModuleNames& names, const GptSizes& sizes) {
  const std::string_view layers = config.spelling(sizes.layers.key, "num_hidden_layers");
  const std::string_view hidden = config.spelling(sizes.hidden.key, "hidden_size");
  const std::string_view heads = config.spelling(sizes.heads.key, "num_attention_heads");
  Decoder model = {.names = names, .norm = NormKind::kLayer};
  model.layers.resize(config.main_size(layers, kMaxLayers, sizes.layers.fallback));
  model.hidden = config.main_size(hidden, kMaxWidth, sizes.hidden.fallback);
  model.heads = model.key_value_heads = config.main_size(heads, kMaxHeads, sizes.heads.fallback);
  model.head_size = exact_quotient(hidden, model.hidden, heads, model.heads);
  model.vocabulary = config.main_size("vocab_size", kMaxVocabulary, sizes.vocabulary);
  return model;
}

Decoder describe_gpt2(const ModelConfig& config) {
  config.pass_over({"n_ctx", "scale_attn_weights"});
  Decoder model =
      gpt_like(config, kGpt2Names, {{"n_layer", 12}, {"n_embd", 768}, {"n_head", 12}, 50257});
  model.max_positions = config.main_size(config.spelling("n_positions", "max_position_embeddings"),
                                         kMaxPositions, 1024);
  model.mlp_width = config.size("n_inner", kMaxWidth, 4 * model.hidden);
  model.positions = Positions::kLearned;
  model.transposed_weights = true;
  model.qkv_bias = model.attention_output_bias = model.mlp_bias = true;
  model.norm_epsilon = config.fraction("layer_norm_epsilon", 1e-5);
  model.activation = config.activation("activation_function", "gelu_new");
  model.tied_head = config.flag("tie_word_embeddings", true);
  model.embedding_dropout = config.fraction("embd_pdrop", 0.1);
  model.attention_dropout = config.fraction("attn_pdrop", 0.1);
  model.residual_dropout = config.fraction("resid_pdrop", 0.1);
  return model;
}

Decoder describe_neox(const ModelConfig& config) {
  Decoder model = gpt_like(
      config, kNeoxNames,
      {{"num_hidden_layers", 44}, {"hidden_size", 6144}, {"num_attention_heads", 64}, 50432});
  expect_pairs("hidden_size / num_attention_heads", model.head_size);
  model.max_positions = config.size("max_position_embeddings", kMaxPositions, 2048);
  model.mlp_width = config.main_size("intermediate_size", kMaxWidth, 24576);
  model.rotary_theta = config.rotary_theta("rotary_emb_base", 10'000);
  model.rotary_fraction = config.rotary_fraction("rotary_pct", 0.25);
  model.qkv_by_head = true;
  model.parallel_residual = config.flag("use_parallel_residual", true);
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", true);
  model.mlp_bias = true;
  model.norm_epsilon = config.fraction("layer_norm_eps", 1e-5);
  model.activation = config.activation("hidden_act", "gelu");
  model.tied_head = config.flag("tie_word_embeddings", false);
  model.embedding_dropout = model.residual_dropout = config.fraction("hidden_dropout", 0);
  model.attention_dropout = config.fraction("attention_dropout", 0);
  return model;
}

void read_mpt_attention(const ModelConfig& config, Decoder& model) {
  const ModelConfig attention = config.section("attn_config");
  attention.expect_off("qk_ln");
  const auto type = attention.find("attn_type");
  if (type && type->text() != "multihead_attention") type->reject(R"("multihead_attention")");
  if (attention.flag("alibi", true)) {
    model.positions = Positions::kAlibi;
  } else if (config.flag("learned_pos_emb", true)) {
    model.positions = Positions::kLearned;
  } else {
    refuse("one of learned_pos_emb and attn_config.alibi must be true");
  }
  model.clamps_qkv = attention.nullable_positive("clip_qkv", {}).has_value();
  model.score_scale = attention.nullable_positive("softmax_scale", {});
  model.attention_dropout = attention.fraction("attn_pdrop", 0);
  attention.pass_over({"attn_impl", "alibi_bias_max"});
  attention.warn_of_unread();
}

// The class in transformers always has ALiBi, no biases and a ratio of 4, whatever its config says.
// This follows the config, as the code that trained these models does.
Decoder describe_mpt(const ModelConfig& config) {
  Decoder model =
      gpt_like(config, kMptNames, {{"n_layers", 24}, {"d_model", 2048}, {"n_heads", 16}, 50368});
  read_mpt_attention(config, model);
  config.pass_over({"embedding_fraction", "learned_pos_emb"});
  const auto norm = config.find("norm_type");
  if (norm && !norm->text().ends_with("layernorm")) norm->reject("a form of layernorm");
  model.max_positions = config.size("max_seq_len", kMaxPositions, 2048);
  model.mlp_width = model.hidden * config.size("expansion_ratio", kMaxWidth / model.hidden, 4);
  const bool biased = !config.flag("no_bias", true);
  model.qkv_bias = model.attention_output_bias = model.mlp_bias = biased;
  if (!biased) model.norm = NormKind::kLayerWithoutBias;
  model.norm_epsilon = config.fraction("layer_norm_epsilon", 1e-5);
  model.activation = {"gelu"};
  model.tied_head = config.flag("tie_word_embeddings", true);
  model.embedding_dropout = config.fraction("emb_pdrop", 0);
  model.residual_dropout = config.fraction("resid_pdrop", 0);
  return model;
}

}  // namespace

std::vector<ModelFamily> gpt_families() {
  return {{"gpt2", "GPT2LMHeadModel", describe_gpt2},
          {"gpt_neox", "GPTNeoXForCausalLM", describe_neox},
          {"mpt", "MptForCausalLM", describe_mpt}};
}

}  // namespace shardplan
