#include "planner/import/unread_fields.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

constexpr size_t kMostFieldsNamed = 8;

// Globs of the keys that change neither a parameter nor the cost of a step.
constexpr std::array kHarmless = {
    // What the file is, and how it is loaded.
    "model_type", "architectures", "auto_map", "*_version", "*dtype", "use_cache", "return_dict",
    "cache_implementation", "pretraining_tp", "init*", "unsloth_*",
    // Tokens and generation.
    "*_token_id", "*_token_index", "tokenizer_*", "task_specific_params", "*_length", "*_penalty",
    "num_beam*", "num_return_sequences", "do_sample", "temperature", "top_k", "top_p", "typical_p",
    // Other heads, and the router's loss, which docs/models.md says is left out.
    "id2label", "label2id", "summary_*", "classifier_*", "router_*", "aux_loss_alpha", "seq_aux",
    // How positions are scaled.
    "rope_*", "original_max_position_embeddings"};

bool is_harmless(const std::string& key) {
  return std::ranges::any_of(kHarmless, [&](const char* glob) { return matches_glob(glob, key); });
}

}  // namespace

void warn_of_unread_fields(const JsonField& config, ConfigNotes& notes) {
  std::vector<std::string> unread;
  for (const std::string& key : config.keys()) {
    const auto field = config.find(key);
    if (!field || field->is_off() || notes.read.contains(field->path()) || is_harmless(key)) {
      continue;
    }
    unread.push_back(in_quotes(field->path()));
  }
  if (unread.empty()) return;
  const size_t more = unread.size() - std::min(unread.size(), kMostFieldsNamed);
  unread.resize(unread.size() - more);
  notes.warnings.push_back(fmt::format("the model is planned without the config's {}{}",
                                       fmt::join(unread, ", "),
                                       more == 0 ? "" : fmt::format(" and {} more", more)));
}

void refuse_for_capture(std::string_view reason) {
  refuse(
      "{}.\nCapture the model instead, which needs PyTorch and transformers but no weights or "
      "GPU, and plan graph.json:\n"
      "  python -m shardplan.torch.from_config CONFIG --global-batch N --seq-len N -o graph.json",
      reason);
}

}  // namespace shardplan
