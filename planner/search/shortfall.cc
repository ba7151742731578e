#include "planner/search/shortfall.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"
#include "planner/plan/pricer.h"

namespace shardplan {
namespace {

constexpr int kParametersNamed = 3;

using Takers = std::vector<std::pair<int64_t, std::string>>;

std::string largest_first(Takers takers, int most) {
  std::ranges::stable_sort(takers, std::greater(), &Takers::value_type::first);
  std::vector<std::string> entries;
  for (const auto& [bytes, name] : takers) {
    if (bytes > 0 && count(entries) < most) entries.push_back(name + " " + bytes_text(bytes));
  }
  return fmt::to_string(fmt::join(entries, ", "));
}

Takers by_category(const MemoryBreakdown& memory) {
  return {{memory.weights, "weights"},
          {memory.gradients, "gradients"},
          {memory.optimizer_state, "optimizer state"},
          {memory.activations, "saved activations"},
          {memory.gathered_weights, "gathered weights"},
          {memory.logits, "logits"},
          {memory.workspace, "workspace"}};
}

Takers by_parameter(const Finalist& finalist) {
  const Pricer pricer(*finalist.setting);
  const Model& model = pricer.model();
  Takers takers;
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    if (model.tensor(id).kind != TensorKind::kParameter) continue;
    const StorageCost cost = pricer.storage_cost(id, finalist.choices->storage[id]);
    const int copies = model.folded.copies[id];
    takers.emplace_back(copies * (cost.stored_bytes + cost.gradient_bytes + cost.optimizer_bytes),
                        in_quotes(model.tensor(id).name) +
                            (copies > 1 ? fmt::format(" and {} like it", copies - 1) : ""));
  }
  return takers;
}

bool restricts_memory(const Pins& pins) {
  return pins.dp || pins.tp || pins.cp || pins.ep || pins.pp || pins.shard_degree ||
         pins.micro_batch > 1 || pins.zero.value_or(3) < 3 || pins.sequence_parallel == false ||
         pins.recompute.value_or(Recompute::kFull) != Recompute::kFull || !pins.layouts.empty();
}

// Only those that bear on this request.
std::vector<std::string> remedies(const Subject& subject, const Estimate& estimate) {
  const MemoryBreakdown& memory = estimate.memory;
  const int64_t over = estimate.peak_memory_bytes - estimate.memory_limit_bytes;
  const int64_t device_bytes = subject.job.cluster.device.memory_bytes;
  std::vector<std::string> found;
  if (restricts_memory(subject.pins)) found.emplace_back("fewer pins");
  if (estimate.peak_memory_bytes <= device_bytes) {
    found.push_back(fmt::format("a higher limit (--memory-limit), as the device has {}",
                                bytes_text(device_bytes)));
  }
  if (subject.longest_sequence > 1 && memory.activations + memory.logits > over) {
    found.emplace_back("a shorter sequence");
  }
  found.emplace_back(kMoreNodes);
  return found;
}

}  // namespace

std::string explain_shortfall(const Subject& subject, const Finalist& leanest) {
  const Estimate& estimate = leanest.estimate;
  const Mesh& mesh = leanest.setting->mesh;
  const Takers categories = by_category(estimate.memory);
  const auto unless_one = [](std::string_view role, int64_t degree) {
    return degree == 1 ? "" : fmt::format("{} {}, ", role, degree);
  };
  std::string text = fmt::format(
      "nothing fits: the leanest plan (dp {}, {}tp {}, {}micro-batch {}) needs {} per device, {} "
      "over the limit of {}.\nWhat takes it: {}.",
      degree_of(mesh, mesh.dp), unless_one("cp", degree_of(mesh, mesh.cp)),
      degree_of(mesh, mesh.tp), unless_one("pp", mesh.pp), leanest.setting->micro_batch,
      bytes_text(estimate.peak_memory_bytes),
      bytes_text(estimate.peak_memory_bytes - estimate.memory_limit_bytes),
      bytes_text(estimate.memory_limit_bytes), largest_first(categories, count(categories)));
  if (const Takers parameters = by_parameter(leanest); !parameters.empty()) {
    text += fmt::format("\nThe largest parameters, with their training state: {}.",
                        largest_first(parameters, kParametersNamed));
  }
  return text + fmt::format("\nWhat may help: {}.", fmt::join(remedies(subject, estimate), "; "));
}

}  // namespace shardplan
