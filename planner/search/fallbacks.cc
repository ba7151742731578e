#include "planner/search/fallbacks.h"

#include <algorithm>
#include <cctype>
#include <set>

#include <fmt/core.h>

#include "base/text.h"
#include "planner/plan/routing.h"

namespace shardplan {
namespace {

bool names_an_axis(const LayoutPin& pin) {
  return std::ranges::any_of(pin.layout,
                             [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

void add_layout_pin_warnings(std::vector<std::string>& warnings, const Subject& subject,
                             const Finalist& finalist) {
  const Model& model = finalist.setting->model;
  std::set<int> seen;
  for (TensorId id = 0; id < model.tensor_count(); ++id) {
    const int mark = subject.pin_marks[id];
    if (mark == 0 || !seen.insert(mark).second) continue;
    const LayoutPin& pin = subject.pins.layouts[mark - 1];
    const Layout& layout = origin_of(model, *finalist.choices, id).value;
    if (names_an_axis(pin) && (split_axes(layout) | layout.pending).empty()) {
      warnings.push_back(
          fmt::format("pin {} splits nothing: its axes have one device", in_quotes(pin.glob)));
    }
    const int zero = finalist.choices->storage[id].zero;
    if (model.tensor(id).kind == TensorKind::kParameter && !finalist.setting->mesh.shard.empty() &&
        !subject.pins.zero_is_implied && subject.pins.zero.value_or(zero) != zero) {
      warnings.push_back(fmt::format("under pin {}, {} has ZeRO {}, not {}", in_quotes(pin.glob),
                                     in_quotes(model.tensor(id).name), zero,
                                     subject.pins.zero.value_or(zero)));
    }
  }
}

}  // namespace

std::vector<std::string> fallbacks_taken(const Subject& subject, const Finalist& finalist,
                                         const Degrees& degrees) {
  std::vector<std::string> warnings;
  const int64_t places = finalist.setting->micro_batches * degrees.dp * degrees.micro_batch;
  if (places != subject.job.global_batch) {
    warnings.push_back(fmt::format(
        "a global batch of {} does not divide into micro-batches of {} with dp {}; the step takes "
        "as long as one of {}",
        subject.job.global_batch, degrees.micro_batch, degrees.dp, places));
  }
  if (subject.pins.sequence_parallel == true && !degrees.sequence_parallel) {
    warnings.emplace_back("sequence parallelism has no effect: tp splits no sequence");
  }
  if (subject.pins.zero > 0 && degrees.zero == 0 && degrees.dp == 1) {
    warnings.emplace_back("zero has no effect: it shards over dp and cp, which are 1");
  }
  if (subject.pins.target && subject.pins.layouts.empty() && subject.pins.zero > 0 &&
      !finalist.setting->mesh.shard.empty() && degrees.zero != subject.pins.zero) {
    warnings.push_back(
        fmt::format("zero leaves whole the parameters that {} cannot shard", subject.limits.name));
  }
  add_layout_pin_warnings(warnings, subject, finalist);
  return warnings;
}

}  // namespace shardplan
