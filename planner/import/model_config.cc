#include "planner/import/model_config.h"

#include <map>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

std::map<std::string, ActivationFunction> activations_by_name() {
  const ActivationFunction tanh_gelu = {"gelu", {{"approximate", std::string("tanh")}}};
  return {{"gelu", {"gelu"}},
          {"gelu_python", {"gelu"}},
          {"gelu_accurate", tanh_gelu},
          {"gelu_fast", tanh_gelu},
          {"gelu_new", tanh_gelu},
          {"gelu_python_tanh", tanh_gelu},
          {"gelu_pytorch_tanh", tanh_gelu},
          {"relu", {"relu"}},
          {"sigmoid", {"sigmoid"}},
          {"silu", {"silu"}},
          {"swish", {"silu"}},
          {"tanh", {"tanh"}}};
}

bool slides(const JsonField& layer_type) {
  if (layer_type.text() == "sliding_attention") return true;
  if (layer_type.text() == "full_attention") return false;
  layer_type.reject(R"("full_attention" or "sliding_attention")");
}

}  // namespace

int64_t ModelConfig::size(std::string_view key, int64_t most, int64_t fallback) const {
  const auto field = fields_.find(key);
  return field ? field->integer(1, most) : fallback;
}

int64_t ModelConfig::main_size(std::string_view key, int64_t most, int64_t fallback) const {
  if (!fields_.find(key)) {
    warnings_.push_back(fmt::format("the config has no {}; using the default, {}", key, fallback));
  }
  return size(key, most, fallback);
}

std::optional<int64_t> ModelConfig::nullable_size(std::string_view key, int64_t most,
                                                  std::optional<int64_t> fallback) const {
  if (const auto field = fields_.find(key)) return field->integer(1, most);
  return fields_.is_null(key) ? std::nullopt : fallback;
}

bool ModelConfig::flag(std::string_view key, bool fallback) const {
  const auto field = fields_.find(key);
  return field ? field->boolean() : fallback;
}

double ModelConfig::fraction(std::string_view key, double fallback) const {
  const auto field = fields_.find(key);
  return field ? field->number(0, 1) : fallback;
}

ActivationFunction ModelConfig::activation(std::string_view key, std::string_view fallback) const {
  const auto field = fields_.find(key);
  const std::string wanted = field ? field->text() : std::string(fallback);
  std::vector<std::string> known;
  for (const auto& [name, function] : activations_by_name()) {
    if (name == lower_case(wanted)) return function;
    known.push_back(name);
  }
  refuse("{} {} is not supported; {}", key, in_quotes(wanted), suggestion(wanted, known));
}

double ModelConfig::rotary_theta() const {
  // Transformers 5 moved it into rope_parameters.
  auto theta = fields_.find("rope_parameters").value_or(fields_).find("rope_theta");
  if (!theta) theta = fields_.find("rope_theta");
  return theta ? theta->number(1, 1e15) : 10'000;
}

void ModelConfig::apply_window(Decoder& decoder, std::optional<int64_t> window,
                               int64_t first_layer) const {
  const auto list = fields_.find("layer_types");
  const std::vector<JsonField> types = list ? list->items() : std::vector<JsonField>();
  if (list && types.size() != decoder.layers.size()) {
    refuse("{} has {} entries, but num_hidden_layers is {}", list->path(), types.size(),
           decoder.layers.size());
  }
  for (int i = 0; i < count(decoder.layers); ++i) {
    if (list ? slides(types[i]) : i >= first_layer) decoder.layers[i].window = window;
  }
}

}  // namespace shardplan
