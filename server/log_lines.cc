#include "server/log_lines.h"

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include "base/printable.h"

namespace shardplan {
namespace {

// In UTC, as RFC 3339 writes it.
std::string timestamp(LogTime time) {
  const auto milliseconds =
      std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(static_cast<std::time_t>(milliseconds / 1000)),
                     milliseconds % 1000);
}

std::string json_line(const nlohmann::ordered_json& fields) {
  return fields.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string log_line(LogFormat format, LogTime time, const CallRecord& call) {
  if (format == LogFormat::kPlain) {
    return fmt::format("{} {} {} {:.1f} ms {} {} B in {} B out {}{}{}", timestamp(time),
                       call.method, call.status, call.seconds * 1e3, name_of(call.origin),
                       call.request_bytes, call.response_bytes, printable(call.peer),
                       call.error.empty() ? "" : " failed: ", printable(call.error));
  }
  nlohmann::ordered_json fields = {{"time", timestamp(time)},
                                   {"method", call.method},
                                   {"status", call.status},
                                   {"seconds", call.seconds},
                                   {"origin", name_of(call.origin)},
                                   {"request_bytes", call.request_bytes},
                                   {"response_bytes", call.response_bytes},
                                   {"peer", call.peer}};
  if (!call.error.empty()) fields["error"] = call.error;
  return json_line(fields);
}

std::string log_line(LogFormat format, LogTime time, std::string_view message) {
  return format == LogFormat::kPlain ? fmt::format("{} {}", timestamp(time), printable(message))
                                     : json_line({{"time", timestamp(time)}, {"message", message}});
}

}  // namespace shardplan
