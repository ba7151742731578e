#include "server/explaining.h"

#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "planner/explain/trace.h"
#include "server/alternatives.h"
#include "server/explanation_messages.h"
#include "server/report/page.h"
#include "server/saved_plan.h"
#include "server/wire.h"

namespace shardplan {
namespace {

bool changes_cluster(const v1::ClusterSource& cluster) {
  return cluster.source_case() != v1::ClusterSource::SOURCE_NOT_SET ||
         cluster.has_inter_node_gbps();
}

// A plan that another version saved may have been priced by another cost model.
void warn_of_drift(const Estimate& saved, const Estimate& today, v1::Explanation& explanation) {
  constexpr double kRounding = 1e-9;
  if (std::abs(saved.step_seconds - today.step_seconds) <= kRounding * today.step_seconds &&
      saved.peak_memory_bytes == today.peak_memory_bytes) {
    return;
  }
  explanation.add_warnings(fmt::format(
      "the plan was saved with a predicted step of {:.4g} s and a peak of {}; this version "
      "predicts {:.4g} s and {}, and explains those",
      saved.step_seconds, bytes_text(saved.peak_memory_bytes), today.step_seconds,
      bytes_text(today.peak_memory_bytes)));
}

}  // namespace

v1::Explanation answer_explain(const v1::ExplainRequest& request, const std::stop_token& stop) {
  SavedPlan saved = saved_plan_of(request, stop);
  const Estimate as_saved = saved.plan.estimate;
  std::optional<int64_t> limit;
  if (request.has_memory_limit_bytes()) limit = request.memory_limit_bytes();
  reprice(saved, request.cluster(), limit, stop);

  const Plan& plan = saved.plan;
  const Decisions decisions = decisions_of(plan, stop);
  const Breakdown breakdown = breakdown_of(plan, decisions, stop);
  v1::Explanation explanation = to_message(breakdown, decisions, stop);
  *explanation.mutable_plan() = summary_of(plan, stop);
  fill(explanation.mutable_warnings(), plan.warnings);
  for (const std::string& note : saved.notes) explanation.add_warnings(note);
  if (!changes_cluster(request.cluster())) warn_of_drift(as_saved, plan.estimate, explanation);
  add_alternatives(request, saved, decisions, stop, explanation);

  const bool with_timeline = request.with_timeline() || request.with_html();
  std::string trace;  // it joins last, to stay out of the page
  if (with_timeline || request.with_trace()) {
    const StepTimeline timeline = play_step(decisions, breakdown.ledger, stop);
    if (with_timeline) *explanation.mutable_timeline() = to_message(timeline, plan.micro_batches);
    if (request.with_trace()) trace = trace_json(plan, decisions, breakdown, timeline, stop);
  }
  if (request.with_html()) explanation.set_html(report_page(explanation));
  explanation.set_trace(std::move(trace));
  return explanation;
}

}  // namespace shardplan
