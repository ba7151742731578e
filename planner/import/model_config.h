// The fields of a Hugging Face config, within our limits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "planner/import/decoder.h"

namespace shardplan {

// Far above any real model, and low enough that no parameter count overflows.
constexpr int64_t kMaxLayers = 4096;
constexpr int64_t kMaxHeads = 4096;
constexpr int64_t kMaxHeadSize = 4096;
constexpr int64_t kMaxWidth = 1 << 21;
constexpr int64_t kMaxVocabulary = 1 << 23;
constexpr int64_t kMaxPositions = 1 << 24;

// Each reader gives `fallback` for a field that is absent or null, and throws BadInput, naming the
// field, for a value out of range.
class ModelConfig {
 public:
  ModelConfig(JsonField fields, std::vector<std::string>& warnings)
      : fields_(std::move(fields)), warnings_(warnings) {}

  const JsonField& fields() const { return fields_; }

  int64_t size(std::string_view key, int64_t most, int64_t fallback) const;

  // A size that real configs always state. Its absence may be a misspelling, and gives a warning.
  int64_t main_size(std::string_view key, int64_t most, int64_t fallback) const;

  // A size that null switches off; only an absent one gives `fallback`.
  std::optional<int64_t> nullable_size(std::string_view key, int64_t most,
                                       std::optional<int64_t> fallback) const;

  bool flag(std::string_view key, bool fallback) const;
  double fraction(std::string_view key, double fallback) const;
  ActivationFunction activation(std::string_view key, std::string_view fallback) const;
  double rotary_theta() const;

  // Gives `window` to the layers that `layer_types` marks, or without that list, to those from
  // `first_layer` on.
  void apply_window(Decoder& decoder, std::optional<int64_t> window, int64_t first_layer) const;

 private:
  JsonField fields_;
  std::vector<std::string>& warnings_;
};

}  // namespace shardplan
