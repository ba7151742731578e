// A plan for people, on one screen.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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

// "llama, 8.03 B parameters"
std::string model_text(const std::string& name, int64_t parameters);

// "64 samples of 8192 tokens"
std::string batch_text(int64_t samples, int64_t sequence_length);

// "dp 8, tp 2, sequence parallel, ZeRO 1". It leaves out the micro-batch.
std::string degrees_text(const v1::Degrees& degrees);

// Adds a row with a label, an amount and a bar, unless the share is too small to matter.
void add_share(Table& table, std::string_view label, const std::string& amount, double share);

// The peak against the limit, and such a row for each kind of memory.
Table memory_table(const v1::Estimate& estimate);

}  // namespace shardplan::cli
