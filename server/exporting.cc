#include "server/exporting.h"

#include "base/errors.h"
#include "planner/export/export.h"
#include "server/enums.h"
#include "server/saved_plan.h"
#include "server/strategy_file/encoding.h"
#include "server/wire.h"

namespace shardplan {

v1::ExportResponse answer_export(const v1::ExportRequest& request, const std::stop_token& stop) {
  if (request.target() == v1::TARGET_UNSPECIFIED) refuse("give a target (--to)");
  const Target target = from_wire(kTargets, request.target(), "target");
  ExportOptions options = {.file_name = request.file_name()};
  if (request.has_stage()) options.stage = request.stage();
  const SavedPlan saved = saved_plan_of(request, stop);
  Export exported = export_plan(saved.plan, target, options);
  if (exported.strategy_file) exported.content = strategy_protobuf(*exported.strategy_file);
  v1::ExportResponse response;
  *(exported.is_binary ? response.mutable_binary() : response.mutable_text()) =
      std::move(exported.content);
  fill(response.mutable_notes(), exported.notes);
  fill(response.mutable_warnings(), saved.notes);
  return response;
}

}  // namespace shardplan
