// The log's lines. Whatever a caller sent stays text, on one line.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "server/call_record.h"

namespace shardplan {

enum class LogFormat : uint8_t { kPlain, kJson };

using LogTime = std::chrono::system_clock::time_point;

std::string log_line(LogFormat format, LogTime time, const CallRecord& call);
std::string log_line(LogFormat format, LogTime time, std::string_view message);

}  // namespace shardplan
