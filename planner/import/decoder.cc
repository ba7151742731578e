#include "planner/import/decoder.h"

#include <array>
#include <utility>

#include <fmt/core.h>

#include "planner/rules/graph_builder.h"

namespace shardplan {
namespace {

// The least that no rule can mistake for a broadcast dimension.
constexpr int64_t kSamples = 2;

std::string child(std::string_view parent, std::string_view name) {
  return fmt::format("{}.{}", parent, name);
}

// Each private method adds one module's operators, named after it, and returns its output.
class DecoderWriter {
 public:
  DecoderWriter(std::string name, const Decoder& model, int64_t sequence_length)
      : model_(model),
        names_(model.names),
        sequence_(sequence_length),
        builder_(std::move(name)),
        token_ids_(builder_.input("input_ids", {kSamples, sequence_}, DType::kInt64)),
        position_ids_(builder_.input("position_ids", {kSamples, sequence_}, DType::kInt64)),
        labels_(builder_.input("labels", {kSamples, sequence_}, DType::kInt64)) {}

  Graph write() && {
    const TensorId table = weight(names_.tokens, {model_.vocabulary, model_.hidden});
    TensorId x = embed(table);
    for (int i = 0; i < count(model_.layers); ++i) {
      x = block(child(names_.layers, std::to_string(i)), model_.layers[i], x);
    }
    const TensorId logits = head(norm(std::string(names_.final_norm), x), table);
    const TensorId loss = builder_.apply("loss", "cross_entropy", {logits, labels_});
    return std::move(builder_).finish({loss});
  }

 private:
  TensorId embed(TensorId table) {
    TensorId x = builder_.apply(std::string(names_.tokens), "embedding", {table, token_ids_});
    if (!names_.positions.empty()) {
      const std::string name(names_.positions);
      const TensorId rows = weight(name, {model_.max_positions, model_.hidden});
      const TensorId positions = builder_.apply(name, "embedding", {rows, position_ids_});
      x = builder_.apply(child(name, "add"), "add", {x, positions});
    }
    return dropout(std::string(names_.embedding_dropout), x, model_.embedding_dropout);
  }

  TensorId block(const std::string& name, const DecoderLayer& layer, TensorId x) {
    const std::string mixer = child(name, names_.attention);
    x = residual(mixer, x, attention(mixer, layer, norm(child(name, names_.attention_norm), x)));
    const std::string feed_forward = child(name, names_.mlp);
    return residual(feed_forward, x, mlp(feed_forward, norm(child(name, names_.mlp_norm), x)));
  }

  TensorId attention(const std::string& name, const DecoderLayer& layer, TensorId x) {
    const auto [q, k, v] = project_qkv(name, x);
    const TensorId queries = positioned_heads(child(name, "q"), q);
    const TensorId keys = positioned_heads(child(name, "k"), k);
    const TensorId values = heads(child(name, "v"), v);

    Attributes attributes = {{"causal", true}};
    if (layer.window && *layer.window < sequence_) attributes["window"] = *layer.window;
    if (model_.attention_dropout > 0) attributes["dropout"] = model_.attention_dropout;
    x = builder_.apply(name, "attention", {queries, keys, values}, std::move(attributes));
    x = builder_.reshape(child(name, "merge_heads"), x,
                         {kSamples, sequence_, model_.heads * model_.head_size});
    return linear(child(name, names_.attention_output), x, model_.hidden,
                  model_.attention_output_bias);
  }

  std::array<TensorId, 3> project_qkv(const std::string& name, TensorId x) {
    const int64_t q_width = model_.heads * model_.head_size;
    const int64_t kv_width = model_.key_value_heads * model_.head_size;
    if (names_.fused_qkv.empty()) {
      return {linear(child(name, "q_proj"), x, q_width, model_.qkv_bias),
              linear(child(name, "k_proj"), x, kv_width, model_.qkv_bias),
              linear(child(name, "v_proj"), x, kv_width, model_.qkv_bias)};
    }
    x = linear(child(name, names_.fused_qkv), x, q_width + (2 * kv_width), model_.qkv_bias);
    const std::vector<TensorId> parts =
        builder_.add(child(name, "split"), "split", {x},
                     {child(name, "q"), child(name, "k"), child(name, "v")}, {{"dim", int64_t{2}}});
    return {parts[0], parts[1], parts[2]};
  }

  TensorId heads(const std::string& name, TensorId x) {
    return builder_.reshape(name + "_heads", x,
                            {kSamples, sequence_, width(x) / model_.head_size, model_.head_size});
  }

  TensorId positioned_heads(const std::string& name, TensorId x) {
    x = heads(name, x);
    if (model_.normalises_heads) x = norm(name + "_norm", x);
    if (!names_.positions.empty()) return x;
    return builder_.apply(name + "_rotary", "rotary", {x, position_ids_},
                          {{"theta", model_.rotary_theta}});
  }

  TensorId mlp(const std::string& name, TensorId x) {
    const auto widen = [&](std::string_view projection) {
      return linear(child(name, projection), x, model_.mlp_width, model_.mlp_bias);
    };
    const bool gated = !names_.gate.empty();
    TensorId wide =
        builder_.apply(child(name, names_.activation), model_.activation.kind,
                       {widen(gated ? names_.gate : names_.up)}, model_.activation.attributes);
    if (gated) wide = builder_.apply(child(name, "mul"), "mul", {wide, widen(names_.up)});
    return linear(child(name, names_.down), wide, model_.hidden, model_.mlp_bias);
  }

  TensorId head(TensorId x, TensorId table) {
    const std::string name(names_.head);
    if (model_.tied_head) {
      builder_.alias(table, child(name, "weight"));
    } else {
      table = weight(name, {model_.vocabulary, model_.hidden});
    }
    return builder_.apply(name, "linear", {x, table});
  }

  TensorId residual(const std::string& name, TensorId stream, TensorId branch) {
    branch = dropout(child(name, "dropout"), branch, model_.residual_dropout);
    return builder_.apply(child(name, "residual"), "add", {stream, branch});
  }

  TensorId linear(const std::string& name, TensorId x, int64_t outputs, bool biased) {
    Shape shape = {outputs, width(x)};
    Attributes attributes;
    if (model_.transposed_weights) {
      std::swap(shape[0], shape[1]);
      attributes["transposed"] = true;
    }
    std::vector<TensorId> inputs = {x, weight(name, std::move(shape))};
    if (biased) inputs.push_back(bias(name, outputs));
    return builder_.apply(name, "linear", std::move(inputs), std::move(attributes));
  }

  TensorId norm(const std::string& name, TensorId x) {
    const bool centred = model_.norm == NormKind::kLayer;
    std::vector<TensorId> inputs = {x, weight(name, {width(x)})};
    if (centred) inputs.push_back(bias(name, width(x)));
    return builder_.apply(name, centred ? "layer_norm" : "rms_norm", std::move(inputs),
                          {{"epsilon", model_.norm_epsilon}});
  }

  TensorId dropout(const std::string& name, TensorId x, double probability) {
    if (probability == 0) return x;
    return builder_.apply(name, "dropout", {x}, {{"probability", probability}});
  }

  TensorId weight(std::string_view name, Shape shape) {
    return builder_.parameter(child(name, "weight"), std::move(shape), DType::kBFloat16);
  }

  TensorId bias(std::string_view name, int64_t length) {
    return builder_.parameter(child(name, "bias"), {length}, DType::kBFloat16);
  }

  int64_t width(TensorId x) const { return builder_.tensor(x).shape.back(); }

  const Decoder& model_;
  const ModuleNames& names_;
  int64_t sequence_;
  GraphBuilder builder_;
  TensorId token_ids_;
  TensorId position_ids_;
  TensorId labels_;
};

}  // namespace

Graph build_decoder(std::string name, const Decoder& decoder, int64_t sequence_length) {
  return DecoderWriter(std::move(name), decoder, sequence_length).write();
}

}  // namespace shardplan
