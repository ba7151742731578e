#include "planner/explain/why_not.h"

#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/export/export.h"
#include "planner/search/pin_reading.h"
#include "planner/search/subject.h"

namespace shardplan {
namespace {

// What no mesh could make right.
void check_well_formed(const Graph& graph, Job job, const Pins& asked,
                       const std::stop_token& stop) {
  check_pin_ranges(asked);
  if (asked.layouts.empty()) return;
  DeviceMatrix every_axis;
  for (const char* name : {"pp", "dp", "replica", "shard", "ep", "cp", "tp", "kv", "group"}) {
    every_axis.axes.push_back({name, 2});
  }
  for (const LayoutPin& pin : asked.layouts) {
    within("pin " + in_quotes(pin.glob), [&] { return parse_layout(pin.layout, every_axis); });
  }
  job.runtime = Runtime::kTorch;  // which takes layout pins
  subject_of(graph, job, {.layouts = asked.layouts}, stop);
}

// Those that the asked ones leave open.
Pins not_replaced(Pins own, const Pins& asked) {
  for (const auto& [name, degree] : kDegreePins) {
    if (asked.*degree) (own.*degree).reset();
  }
  if (asked.zero) own.zero.reset();
  if (asked.sequence_parallel) own.sequence_parallel.reset();
  if (asked.recompute) own.recompute.reset();
  if (asked.target) own.target.reset();
  return own;
}

// They have no pin in common.
Pins united(Pins kept, const Pins& asked) {
  for (const auto& [name, degree] : kDegreePins) {
    if (asked.*degree) kept.*degree = asked.*degree;
  }
  if (asked.zero) kept.zero = asked.zero;
  if (asked.sequence_parallel) kept.sequence_parallel = asked.sequence_parallel;
  if (asked.recompute) kept.recompute = asked.recompute;
  if (asked.target) kept.target = asked.target;
  kept.layouts.insert(kept.layouts.end(), asked.layouts.begin(), asked.layouts.end());
  return kept;
}

// Each of these returns whether there was any to lift.
bool lift_degrees(Pins& kept, Pins& lifted) {
  bool any = false;
  for (const auto& [name, degree] : kDegreePins) {
    any = any || kept.*degree;
    lifted.*degree = std::exchange(kept.*degree, std::nullopt);
  }
  return any;
}

bool lift_all_but_target(Pins& kept, Pins& lifted) {
  lifted.zero = kept.zero;
  lifted.sequence_parallel = kept.sequence_parallel;
  lifted.recompute = kept.recompute;
  lifted.layouts = std::move(kept.layouts);
  kept = {.target = kept.target};
  return lifted.zero || lifted.sequence_parallel || lifted.recompute || !lifted.layouts.empty();
}

// A new target brings its own runtime, as it does in a request for a plan.
Job job_for(Job job, const Pins& own, const Pins& asked) {
  if (asked.target && asked.target != own.target) {
    job.runtime = asked.target == Target::kMegatron ? Runtime::kMegatron : Runtime::kTorch;
  }
  return job;
}

void search_into(WhyNot& answer, const Graph& graph, const Job& job, const SearchOptions& options) {
  try {
    Plan plan = find_plan(graph, job, answer.pins, options);
    if (answer.pins.target) check_expressible(plan, *answer.pins.target);
    answer.plan = std::move(plan);
    answer.refusal.clear();
  } catch (const BadInput& refusal) {
    answer.refusal = refusal.what();
  } catch (const NoSolution& refusal) {
    answer.refusal = refusal.what();
  }
}

}  // namespace

WhyNot why_not(const Graph& graph, const Job& job, const Pins& own, const Pins& asked,
               const SearchOptions& options) {
  check_well_formed(graph, job, asked, options.stop);
  const Job asked_job = job_for(job, own, asked);
  Pins kept = not_replaced(own, asked);
  WhyNot answer = {.pins = united(kept, asked)};
  search_into(answer, graph, asked_job, options);
  for (const auto lift : {lift_degrees, lift_all_but_target}) {
    if (answer.plan || !lift(kept, answer.lifted)) continue;
    answer.pins = united(kept, asked);
    search_into(answer, graph, asked_job, options);
  }
  return answer;
}

}  // namespace shardplan
