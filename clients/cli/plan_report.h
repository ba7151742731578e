// A plan for people, on one screen.
#pragma once

#include <string>

#include "clients/cli/table.h"
#include "shardplan/v1/plan.pb.h"
#include "shardplan/v1/summary.pb.h"

namespace shardplan::cli {

// A plan that was `searched` for ends with how it compares with the classic layouts.
std::string plan_report(const v1::Plan& plan, bool searched);

// One part of that: a few rows for the stages of a pipeline, however many; nothing for one stage.
std::string stages_report(const v1::Plan& plan);

// Another: the layouts and collectives of the block that is repeated most, or of the whole
// graph if none is.
std::string layouts_report(const v1::Plan& plan);

// The lines that open it: model, cluster, step, mesh and degrees.
std::string plan_heading(const v1::PlanSummary& plan);

// "dp 8, tp 2, sequence parallel, ZeRO 1". It leaves out the micro-batch.
std::string degrees_text(const v1::Degrees& degrees);

// Adds a row with a label, an amount and a bar, unless the share is too small to matter.
void add_share(Table& table, std::string label, const std::string& amount, double share);

// The peak against the limit, and such a row for each kind of memory.
Table memory_table(const v1::Estimate& estimate);

}  // namespace shardplan::cli
