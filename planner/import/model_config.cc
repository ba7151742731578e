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

std::optional<JsonField> ModelConfig::find(std::string_view key) const {
  const auto typed = fields_.misspelling_of(key);
  const auto near = typed ? fields_.find(*typed) : std::nullopt;
  if (near && notes_.read.insert(near->path()).second) {
    notes_.warnings.push_back(fmt::format("the config's {} is ignored; did you mean {}?",
                                          in_quotes(near->path()), in_quotes(key)));
  }
  pass_over({key});
  return fields_.find(key);
}

JsonField ModelConfig::at(std::string_view key) const {
  pass_over({key});
  return fields_.at(key);
}

void ModelConfig::pass_over(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (const auto field = fields_.find(key)) notes_.read.insert(field->path());
  }
}

std::optional<JsonField> ModelConfig::rotary_field(std::string_view parameter,
                                                   std::string_view old_key) const {
  pass_over({old_key});
  const auto parameters = fields_.find("rope_parameters");
  const auto field = parameters ? parameters->find(parameter) : std::nullopt;
  return field ? field : fields_.find(old_key);
}

ModelConfig ModelConfig::section(std::string_view key) const {
  return {find(key).value_or(JsonField::parse("{}")), notes_};
}

std::string_view ModelConfig::spelling(std::string_view key, std::string_view other) const {
  return fields_.find(other) ? other : key;
}

int64_t ModelConfig::size(std::string_view key, int64_t most, int64_t fallback) const {
  const auto field = find(key);
  return field ? field->integer(1, most) : fallback;
}

int64_t ModelConfig::size_or_zero(std::string_view key, int64_t most, int64_t fallback) const {
  const auto field = find(key);
  return field ? field->integer(0, most) : fallback;
}

int64_t ModelConfig::main_size(std::string_view key, int64_t most, int64_t fallback) const {
  if (!fields_.find(key)) {
    notes_.warnings.push_back(
        fmt::format("the config has no {}; using the default, {}", key, fallback));
  }
  return size(key, most, fallback);
}

std::optional<int64_t> ModelConfig::nullable_size(std::string_view key, int64_t most,
                                                  std::optional<int64_t> fallback) const {
  if (const auto field = find(key)) return field->integer(1, most);
  return fields_.is_null(key) ? std::nullopt : fallback;
}

bool ModelConfig::flag(std::string_view key, bool fallback) const {
  const auto field = find(key);
  return field ? field->boolean() : fallback;
}

void ModelConfig::expect_off(std::string_view key) const {
  const auto field = find(key);
  if (field && !field->is_off()) refuse_for_capture(field->path() + " is not read from a config");
}

double ModelConfig::fraction(std::string_view key, double fallback) const {
  const auto field = find(key);
  if (!field) return fallback;
  if (field->number(0, 1) == 1) field->reject("below 1");
  return field->number(0, 1);
}

double ModelConfig::positive(std::string_view key, double fallback) const {
  return nullable_positive(key, fallback).value_or(fallback);
}

std::optional<double> ModelConfig::nullable_positive(std::string_view key,
                                                     std::optional<double> fallback) const {
  if (const auto field = find(key)) return field->number(1e-6, 1e6);
  return fields_.is_null(key) ? std::nullopt : fallback;
}

ActivationFunction ModelConfig::activation(std::string_view key, std::string_view fallback) const {
  const auto field = find(key);
  const std::string wanted = field ? field->text() : std::string(fallback);
  std::vector<std::string> known;
  for (const auto& [name, function] : activations_by_name()) {
    if (name == lower_case(wanted)) return function;
    known.push_back(name);
  }
  refuse("{} {} is not supported; {}", key, in_quotes(wanted), suggestion(wanted, known));
}

double ModelConfig::rotary_theta(std::string_view key, double fallback) const {
  const auto field = rotary_field("rope_theta", key);
  return field ? field->number(1, 1e15) : fallback;
}

double ModelConfig::rotary_fraction(std::string_view key, double fallback) const {
  const auto field = rotary_field("partial_rotary_factor", key);
  return field ? field->number(0, 1) : fallback;
}

void ModelConfig::apply_window(Decoder& decoder, std::optional<int64_t> window, int64_t first_layer,
                               int64_t step) const {
  const auto list = find("layer_types");
  const std::vector<JsonField> types = list ? list->items() : std::vector<JsonField>();
  if (list && types.size() != decoder.layers.size()) {
    refuse("{} has {} entries, but num_hidden_layers is {}", list->path(), types.size(),
           decoder.layers.size());
  }
  for (int i = 0; i < count(decoder.layers); ++i) {
    const bool by_default = i >= first_layer && (i - first_layer) % step == 0;
    if (list ? slides(types[i]) : by_default) decoder.layers[i].window = window;
  }
}

int64_t exact_quotient(std::string_view whole_key, int64_t whole, std::string_view parts_key,
                       int64_t parts) {
  if (whole % parts != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", whole_key, whole, parts_key, parts);
  }
  return whole / parts;
}

void expect_pairs(std::string_view origin, int64_t size) {
  if (size % 2 != 0) refuse("{} must be even for rotary positions, not {}", origin, size);
}

}  // namespace shardplan
