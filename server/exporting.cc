#include "server/exporting.h"

#include "base/within.h"
#include "planner/export/export.h"
#include "server/enums.h"
#include "server/plan_file.h"
#include "server/sources.h"
#include "server/strategy_file/encoding.h"
#include "server/wire.h"

namespace shardplan {
namespace {

Plan plan_to_export(const v1::ExportRequest& request, const std::stop_token& stop,
                    std::vector<std::string>& notes) {
  if (request.has_plan()) return valid_plan(request.plan(), stop);
  if (!request.has_file()) refuse("give a plan, or a file that holds one");
  return within(label_of(request.file(), "plan"), [&] {
    return valid_plan(parse_plan_file(request.file().content(), stop, notes), stop);
  });
}

}  // namespace

v1::ExportResponse answer_export(const v1::ExportRequest& request, const std::stop_token& stop) {
  if (request.target() == v1::TARGET_UNSPECIFIED) refuse("give a target (--to)");
  const Target target = from_wire(kTargets, request.target(), "target");
  ExportOptions options = {.file_name = request.file_name()};
  if (request.has_stage()) options.stage = request.stage();
  std::vector<std::string> notes;
  Export exported = export_plan(plan_to_export(request, stop, notes), target, options);
  if (exported.strategy_file) exported.content = strategy_protobuf(*exported.strategy_file);
  v1::ExportResponse response;
  *(exported.is_binary ? response.mutable_binary() : response.mutable_text()) =
      std::move(exported.content);
  notes.insert(notes.end(), exported.notes.begin(), exported.notes.end());
  fill(response.mutable_notes(), notes);
  return response;
}

}  // namespace shardplan
