// The fields of a Hugging Face config, within our limits.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "planner/import/decoder.h"
#include "planner/import/unread_fields.h"

namespace shardplan {

// Far above any real model, and low enough that no parameter count overflows.
constexpr int64_t kMaxLayers = 4096;
constexpr int64_t kMaxHeads = 4096;
constexpr int64_t kMaxHeadSize = 4096;
constexpr int64_t kMaxExperts = 1 << 16;
constexpr int64_t kMaxWidth = 1 << 21;
constexpr int64_t kMaxVocabulary = 1 << 23;
constexpr int64_t kMaxPositions = 1 << 24;

// Each reader gives `fallback` for a field that is absent or null, and throws BadInput, naming the
// field, for a value out of range.
class ModelConfig {
 public:
  ModelConfig(JsonField fields, ConfigNotes& notes) : fields_(std::move(fields)), notes_(notes) {}

  // These note the field as read. The format is not ours, so what looks like a misspelling of an
  // absent one gives only a warning.
  std::optional<JsonField> find(std::string_view key) const;
  JsonField at(std::string_view key) const;

  // For fields that only repeat others, or that the graph is documented to do without.
  void pass_over(std::initializer_list<std::string_view> keys) const;

  void warn_of_unread() const { warn_of_unread_fields(fields_, notes_); }

  // The object under `key`, or an empty one.
  ModelConfig section(std::string_view key) const;

  // Of two keys for one field, the one to read: `other` if the config has it.
  std::string_view spelling(std::string_view key, std::string_view other) const;

  int64_t size(std::string_view key, int64_t most, int64_t fallback) const;
  int64_t size_or_zero(std::string_view key, int64_t most, int64_t fallback) const;

  // A size that real configs always state. Its absence may be a misspelling, and gives a warning.
  int64_t main_size(std::string_view key, int64_t most, int64_t fallback) const;

  // A size that null switches off; only an absent one gives `fallback`.
  std::optional<int64_t> nullable_size(std::string_view key, int64_t most,
                                       std::optional<int64_t> fallback) const;

  bool flag(std::string_view key, bool fallback) const;
  void expect_off(std::string_view key) const;  // a field for something that is not imported
  double fraction(std::string_view key, double fallback) const;  // from 0 to below 1
  double positive(std::string_view key, double fallback) const;
  std::optional<double> nullable_positive(std::string_view key,
                                          std::optional<double> fallback) const;
  ActivationFunction activation(std::string_view key, std::string_view fallback) const;

  // Transformers 5 keeps these in `rope_parameters`; older configs have them under `key`.
  double rotary_theta(std::string_view key, double fallback) const;
  double rotary_fraction(std::string_view key, double fallback) const;

  // Gives `window` to the layers that `layer_types` marks, or without that list, to every
  // `step`-th from `first_layer` on.
  void apply_window(Decoder& decoder, std::optional<int64_t> window, int64_t first_layer,
                    int64_t step = 1) const;

 private:
  std::optional<JsonField> rotary_field(std::string_view parameter, std::string_view old_key) const;

  JsonField fields_;
  ConfigNotes& notes_;
};

// Throws BadInput, naming both keys, unless `parts` divides `whole`.
int64_t exact_quotient(std::string_view whole_key, int64_t whole, std::string_view parts_key,
                       int64_t parts);

// Rotary positions turn pairs. Throws BadInput, starting with `origin`, if `size` is odd.
void expect_pairs(std::string_view origin, int64_t size);

}  // namespace shardplan
