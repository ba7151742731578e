#include "planner/import/hugging_face.h"

#include <optional>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "planner/import/decoder.h"
#include "planner/import/families.h"
#include "planner/import/model_config.h"

namespace shardplan {
namespace {

std::optional<JsonField> first_architecture(const JsonField& config) {
  const auto list = config.find("architectures");
  if (!list || list->items().empty()) return std::nullopt;
  return list->items().front();
}

// The family whose `label` is the text of `field`.
ModelFamily family_named(const JsonField& field, std::string_view ModelFamily::* label) {
  std::vector<std::string> known;
  for (const auto& families : {gpt_families(), llama_families(), expert_families()}) {
    for (const ModelFamily& family : families) {
      if (lower_case(family.*label) == lower_case(field.text())) return family;
      known.emplace_back(family.*label);
    }
  }
  // No name is suggested: "gemma3" is no misspelling of "gemma2", and must not be planned as one.
  refuse_for_capture(fmt::format("{} {} is not a family that is read from a config; those are {}",
                                 field.path(), in_quotes(field.text()), fmt::join(known, ", ")));
}

// A language model that does not name its family has that of the config around it.
ModelFamily family_of(const JsonField& config, const JsonField& root) {
  for (const JsonField& fields : {config, root}) {
    if (const auto type = fields.find("model_type")) {
      return family_named(*type, &ModelFamily::model_type);
    }
    if (const auto name = first_architecture(fields)) {
      return family_named(*name, &ModelFamily::architecture);
    }
  }
  if (const auto typed = root.misspelling_of("model_type")) {
    refuse(R"(unknown key {}; did you mean "model_type"?)", in_quotes(*typed));
  }
  refuse("a Hugging Face config needs model_type or architectures, and this has neither");
}

// A multimodal model's config holds its language model's.
JsonField language_model_config(const JsonField& root, std::vector<std::string>& warnings) {
  const auto nested = root.find("text_config");
  if (nested) warnings.emplace_back("only the language model under text_config is planned");
  return nested.value_or(root);
}

void warn_of_another_head(const JsonField& config, const ModelFamily& family,
                          std::vector<std::string>& warnings) {
  const auto name = first_architecture(config);
  if (!name || lower_case(name->text()) == lower_case(family.architecture)) return;
  warnings.push_back(
      fmt::format("{} is planned as {}", in_quotes(name->text()), family.architecture));
}

// With these, transformers makes something other than a plain decoder of any family's config.
void expect_plain_decoder(const ModelConfig& config) {
  for (const char* key : {"add_cross_attention", "is_encoder_decoder", "per_layer_config"}) {
    config.expect_off(key);
  }
  if (!config.flag("is_causal", true)) refuse_for_capture("is_causal is false");
}

Decoder describe(const ModelFamily& family, const JsonField& fields, const JsonField& root,
                 ConfigNotes& notes) {
  const ModelConfig config(fields, notes);
  expect_plain_decoder(config);
  Decoder decoder = family.describe(config);
  config.warn_of_unread();
  // The head of a multimodal model belongs to the outer config.
  if (const auto tied = root.find("tie_word_embeddings")) {
    decoder.tied_head = decoder.tied_head || tied->boolean();
  }
  return decoder;
}

}  // namespace

ImportedModel import_hugging_face(std::string_view json, int64_t sequence_length) {
  if (sequence_length < 0 || sequence_length > kMaxPositions) {
    refuse("the sequence length must be from 1 to {}, not {}", kMaxPositions, sequence_length);
  }
  ConfigNotes notes;
  std::vector<std::string>& warnings = notes.warnings;
  const JsonField root = JsonField::parse(json);
  const JsonField config = language_model_config(root, warnings);
  const ModelFamily family = family_of(config, root);
  warn_of_another_head(config, family, warnings);
  const Decoder decoder = describe(family, config, root, notes);

  if (sequence_length == 0) sequence_length = decoder.max_positions;
  if (sequence_length > decoder.max_positions) {
    warnings.push_back(fmt::format("the sequence length, {}, is past the config's maximum of {}",
                                   sequence_length, decoder.max_positions));
  }
  return {build_decoder(std::string(family.model_type), decoder, sequence_length), warnings};
}

}  // namespace shardplan
