#include "server/plan_file.h"

#include <limits>

#include <fmt/ranges.h>

#include "base/errors.h"
#include "planner/verify/validate.h"
#include "server/graph_messages.h"
#include "server/json_messages.h"
#include "server/plan_messages.h"

namespace shardplan {

v1::Plan parse_plan_file(const std::string& content, const std::stop_token& stop,
                         std::vector<std::string>& warnings) {
  const JsonField json = JsonField::parse(content, stop);
  // A later version may have any keys, so its number is looked at first.
  if (const auto version = json.find("format_version"); version && !version->is_text()) {
    check_format_version(version->integer(0, std::numeric_limits<int32_t>::max()));
  }
  if (!json.find("stages")) refuse("this is not a plan; save one with `shardplan plan -o FILE`");
  v1::Plan message;
  read_message(json, message, stop);
  json.warn_of_extra_keys(warnings);
  return message;
}

Plan valid_plan(const v1::Plan& message, const std::stop_token& stop) {
  Plan plan = from_message(message);
  const std::vector<std::string> faults = plan_faults(plan, stop);
  if (!faults.empty()) refuse("this is not a valid plan:\n  {}", fmt::join(faults, "\n  "));
  return plan;
}

}  // namespace shardplan
