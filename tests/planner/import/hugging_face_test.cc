#include "planner/import/hugging_face.h"

#include <algorithm>

#include "base/errors.h"
#include "tests/planner/import/small_model.h"
#include "tests/support/catch.h"
#include "tests/support/examples.h"

namespace shardplan {
namespace {

TEST_CASE("The examples have their published parameter counts") {
  const ImportedModel llama = import_hugging_face(example_text("llama-3-8b.json"), 0);
  CHECK(parameter_count(llama.graph) == 8'030'261'248);
  CHECK(sequence_length(llama.graph) == 8192);
  CHECK(llama.warnings.empty());
  CHECK(parameter_count(import_hugging_face(example_text("gpt2.json"), 0).graph) == 124'439'808);
}

TEST_CASE("The large examples have their published parameter counts") {
  const auto [name, published] =
      GENERATE(table<std::string, int64_t>({{"llama-3.1-405b.json", 405'853'388'800},
                                            {"mixtral-8x7b.json", 46'702'792'704},
                                            {"deepseek-v3.json", 671'026'404'352}}));
  const ImportedModel model = import_hugging_face(example_text(name), 0);
  CHECK(parameter_count(model.graph) == published);
  CHECK(model.warnings.empty());
}

TEST_CASE("Absent sizes take the family's defaults, with a warning") {
  const ImportedModel llama = import_hugging_face(R"({"model_type": "llama"})", 0);
  CHECK(parameter_count(llama.graph) == 6'738'415'616);  // Llama-2-7B
  const ImportedModel mistral = import_hugging_face(R"({"model_type": "mistral"})", 0);
  CHECK(parameter_count(mistral.graph) == 7'241'732'096);  // Mistral-7B-v0.1
  CHECK_THAT(llama.warnings.at(0), mentions("no num_hidden_layers; using the default, 32"));
}

TEST_CASE("A Llama layer has Hugging Face's parameters") {
  CHECK(layer_parameters("") == Shapes{{"input_layernorm.weight", {32}},
                                       {"self_attn.q_proj.weight", {32, 32}},
                                       {"self_attn.k_proj.weight", {16, 32}},
                                       {"self_attn.v_proj.weight", {16, 32}},
                                       {"self_attn.o_proj.weight", {32, 32}},
                                       {"post_attention_layernorm.weight", {32}},
                                       {"mlp.gate_proj.weight", {48, 32}},
                                       {"mlp.up_proj.weight", {48, 32}},
                                       {"mlp.down_proj.weight", {32, 48}}});
  CHECK(layer_parameters(R"("head_dim": 6)").at("self_attn.o_proj.weight") == Shape{32, 24});
  CHECK(layer_parameters(R"("num_key_value_heads": null)").at("self_attn.k_proj.weight") ==
        Shape{32, 32});
}

TEST_CASE("A Llama layer is wired with two residuals and a gate") {
  const Graph graph = import_small("").graph;
  CHECK(inputs_of("model.layers.0.self_attn.residual", graph) ==
        "model.embed_tokens model.layers.0.self_attn.o_proj");
  CHECK(inputs_of("model.layers.0.mlp.act_fn", graph) == "model.layers.0.mlp.gate_proj");
  CHECK(inputs_of("model.layers.0.mlp.mul", graph) ==
        "model.layers.0.mlp.act_fn model.layers.0.mlp.up_proj");
  CHECK(inputs_of("model.layers.0.mlp.residual", graph) ==
        "model.layers.0.self_attn.residual model.layers.0.mlp.down_proj");
  CHECK(inputs_of("loss", graph) == "lm_head labels");
  CHECK(graph.outputs == operator_named("loss", graph).outputs);
}

TEST_CASE("Families and flags add biases and norms") {
  Shapes biases = {{"self_attn.q_proj.bias", {32}},
                   {"self_attn.k_proj.bias", {16}},
                   {"self_attn.v_proj.bias", {16}}};
  CHECK(extra_parameters(R"("model_type": "qwen2")") == biases);
  biases["self_attn.o_proj.bias"] = {32};
  CHECK(extra_parameters(R"("attention_bias": true)") == biases);
  CHECK(extra_parameters(R"("mlp_bias": true)") == Shapes{{"mlp.gate_proj.bias", {48}},
                                                          {"mlp.up_proj.bias", {48}},
                                                          {"mlp.down_proj.bias", {32}}});
  CHECK(extra_parameters(R"("model_type": "mistral", "attention_bias": true)").empty());
  CHECK(extra_parameters(R"("model_type": "qwen3")") ==
        Shapes{{"self_attn.q_norm.weight", {128}}, {"self_attn.k_norm.weight", {128}}});
}

TEST_CASE("GPT-2 has fused and transposed weights") {
  const Graph graph = import_small(R"("model_type": "gpt2", "n_inner": null)").graph;
  CHECK(parameters_under("transformer.h.2.", graph) == Shapes{{"ln_1.weight", {32}},
                                                              {"ln_1.bias", {32}},
                                                              {"attn.c_attn.weight", {32, 96}},
                                                              {"attn.c_attn.bias", {96}},
                                                              {"attn.c_proj.weight", {32, 32}},
                                                              {"attn.c_proj.bias", {32}},
                                                              {"ln_2.weight", {32}},
                                                              {"ln_2.bias", {32}},
                                                              {"mlp.c_fc.weight", {32, 128}},
                                                              {"mlp.c_fc.bias", {128}},
                                                              {"mlp.c_proj.weight", {128, 32}},
                                                              {"mlp.c_proj.bias", {32}}});
  CHECK(operator_named("transformer.h.0.mlp.act", graph).attributes ==
        Attributes{{"approximate", std::string("tanh")}});
}

TEST_CASE("Dropout appears only where its rate is above zero") {
  const Graph graph = import_small(R"("model_type": "gpt2", "resid_pdrop": 0)").graph;
  CHECK(std::ranges::count(graph.operators, "dropout", &Operator::kind) == 1);
  CHECK(operator_named("transformer.h.0.attn", graph).attributes ==
        Attributes{{"causal", true}, {"dropout", 0.1}});
}

TEST_CASE("A tied head is an alias of the embedding") {
  const Graph graph = import_small(R"("tie_word_embeddings": true)").graph;
  const Tensor& table = graph.tensors[operator_named("lm_head", graph).inputs[1]];
  CHECK(table.name == "model.embed_tokens.weight");
  CHECK(table.aliases == std::vector<std::string>{"lm_head.weight"});
}

TEST_CASE("Sliding windows follow each family's fields") {
  const std::string qwen = R"("model_type": "qwen2", "sliding_window": 8, "max_window_layers": 1)";
  const std::string sliding = qwen + R"(, "use_sliding_window": true)";
  CHECK(windows(qwen) == Windows{0, 0, 0});
  CHECK(windows(sliding) == Windows{0, 8, 8});
  CHECK(windows(sliding + R"(, "layer_types":
      ["sliding_attention", "full_attention", "sliding_attention"])") == Windows{8, 0, 8});

  const std::string mistral = R"("model_type": "mistral", "max_position_embeddings": 8192)";
  CHECK(windows(mistral) == Windows{4096, 4096, 4096});
  CHECK(windows(mistral + R"(, "sliding_window": null)") == Windows{0, 0, 0});
  CHECK(windows(mistral + R"(, "sliding_window": 8192)") == Windows{0, 0, 0});
}

TEST_CASE("Other spellings of a config give the same graph") {
  const std::string changes = GENERATE(
      R"("rope_parameters": {"rope_theta": 500})",
      R"("rope_theta": 500, "_name_or_path": "模型", "quantization_config": {"bits": [4]})",
      R"("rope_theta": 500, "model_type": null, "architectures": ["LlamaForCausalLM"])",
      R"("rope_theta": 500, "model_type": "Llama", "hidden_act": "swish", "head_dim": null)");
  CHECK(import_small(changes).graph == import_small(R"("rope_theta": 500)").graph);
  CHECK(import_small(changes).graph != import_small("").graph);
}

TEST_CASE("A plan for less than, or other than, the config says comes with a warning") {
  const std::string text = example_text("gpt2.json");
  const ImportedModel nested =
      import_hugging_face(R"({"model_type": "llava", "text_config": )" + text + "}", 0);
  CHECK(nested.graph == import_hugging_face(text, 0).graph);
  CHECK_THAT(nested.warnings.at(0), mentions("text_config"));
  CHECK(
      import_small(R"("model_type": "phi3", "text_config": {"num_hidden_layers": 1})").graph.name ==
      "phi3");

  CHECK(import_small("", 64).warnings.empty());
  CHECK_THAT(import_small("", 65).warnings.at(0), mentions("65, is past the config's maximum"));
  CHECK_THAT(import_small(R"("architectures": ["LlamaForTokenClassification"])").warnings.at(0),
             mentions("is planned as LlamaForCausalLM"));
}

TEST_CASE("A field that is on and is not read is named") {
  const auto [changes, named] = GENERATE(table<std::string, std::string>({
      {R"("num_local_experts": 8, "use_qk_norm": true)", R"("num_local_experts", "use_qk_norm")"},
      {R"("quantization_config": {"bits": 4})", R"(config's "quantization_config")"},
      {R"("model_type": "mistral", "attention_bias": true)", R"(config's "attention_bias")"},
      {R"("model_type": "gpt_neox")", R"(config's "num_key_value_heads")"},
      {R"("text_config": {"model_type": "llama", "mtp": 1})", R"(config's "text_config.mtp")"},
      {R"("a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1, "h": 1, "i": 1)", "and 1 more"},
  }));
  const ImportedModel model = import_small(changes);
  REQUIRE_FALSE(model.warnings.empty());
  CHECK_THAT(model.warnings.back(), mentions(named));
}

TEST_CASE("A field that is off or harmless gives no warning") {
  CHECK(import_small(R"("num_local_experts": 0, "use_qk_norm": false, "pruned_heads": {},
      "per_layer_config": {}, "head_dim": null, "bos_token_id": 1, "_name_or_path": "x",
      "rope_scaling": {"factor": 8}, "torch_dtype": "bfloat16", "is_causal": true)")
            .warnings.empty());
}

TEST_CASE("A newer family is not taken for a misspelling of an older one") {
  CHECK_THROWS_WITH(import_small(R"("model_type": "gemma3")"), !mentions("did you mean"));
}

TEST_CASE("A multimodal config may tie the head of its language model") {
  const auto parameters = [](const std::string& tied) {
    const std::string config = R"("text_config": {"model_type": "llama", "num_hidden_layers": 1})";
    return parameter_count(import_small(config + R"(, "tie_word_embeddings": )" + tied).graph);
  };
  CHECK(parameters("false") - parameters("true") == int64_t{32000} * 4096);
}

TEST_CASE("A bad config is refused by field") {
  const auto [changes, message] = GENERATE(table<std::string, std::string>({
      {R"("model_type": "no_such_net")", "\"no_such_net\" is not a family"},
      {R"("model_type": "bert")", "python -m shardplan.torch.from_config CONFIG"},
      {R"("is_causal": false)", "is_causal is false"},
      {R"("is_encoder_decoder": true)", "is_encoder_decoder is not read"},
      {R"("per_layer_config": {"1": {"intermediate_size": 8}})", "per_layer_config is not read"},
      {R"("model_type": "deepseek_v3", "moe_layer_freq": 2)", "moe_layer_freq must be 1"},
      {R"("model_type": "mpt", "norm_type": "rmsnorm")", "norm_type must be"},
      {R"("model_type": "qwen3", "layer_types": ["linear_attention", "b", "c"])",
       "layer_types[0] must"},
      {R"("text_config": {"model_type": "t5"})", "text_config.model_type \"t5\" is not a family"},
      {R"("model_type": null, "architectures": [])", "needs model_type or architectures"},
      {R"("hidden_size": -32)", "hidden_size must be an integer from 1"},
      {R"("hidden_size": 33)", "hidden_size (33) must be a multiple of num_attention_heads (4)"},
      {R"("num_attention_heads": 0)", "num_attention_heads must be"},
      {R"("num_key_value_heads": 3)", "a multiple of num_key_value_heads (3)"},
      {R"("head_dim": 7)", "must be even"},
      {R"("num_hidden_layers": "many")", "num_hidden_layers must be"},
      {R"("num_hidden_layers": 4097)", "from 1 to 4096, not 4097"},
      {R"("vocab_size": 4611686018427387904)", "vocab_size must be"},
      {R"("attention_dropout": 10)", "attention_dropout must be a number from 0 to 1"},
      {R"("hidden_act": "sillu")", "did you mean \"silu\"?"},
      {R"("model_type": "mistral", "layer_types": ["full_attention"])", "has 1 entries"},
      {R"("model_type": "mistral", "layer_types": ["a", "b", "c"])", "layer_types[0] must be"},
      {R"("model_type": "gpt2", "add_cross_attention": true)", "add_cross_attention"},
      {R"("model_type": "phi3", "resid_pdrop": 1)", "resid_pdrop must be below 1"},
      {R"("model_type": "gemma2", "attn_logit_softcapping": 0)", "attn_logit_softcapping must"},
      {R"("model_type": "gpt_neox", "rotary_pct": 25)", "rotary_pct must be"},
      {R"("model_type": "mpt", "attn_config": {"qk_ln": true})", "attn_config.qk_ln is not"},
      {R"("model_type": "mpt", "attn_config": 3)", "attn_config must be"},
      {R"("model_type": "mixtral", "num_experts_per_tok": 9)", "at most num_local_experts (8)"},
      {R"("model_type": "mixtral", "hidden_act": "tanh")", "hidden_act must be"},
      {R"("model_type": "qwen3_moe", "mlp_only_layers": [-1])", "mlp_only_layers[0] must be"},
      {R"("model_type": "deepseek_v2")", "num_experts_per_tok"},
      {R"("model_type": "deepseek_v3", "qk_rope_head_dim": 5)", "qk_rope_head_dim must be even"},
  }));
  CHECK_THROWS_AS(import_small(changes), BadInput);
  CHECK_THROWS_WITH(import_small(changes), mentions(message));
}

TEST_CASE("A sequence length out of range is refused") {
  CHECK_THROWS_WITH(import_small("", GENERATE(-1, INT32_MAX)), mentions("sequence length must be"));
}

}  // namespace
}  // namespace shardplan
