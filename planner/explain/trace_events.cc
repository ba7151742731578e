#include "planner/explain/trace_events.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace shardplan {
namespace {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

int64_t nanoseconds_of(double seconds) {
  constexpr double kLatest = 9e18;  // what 64 bits hold
  return std::llround(std::clamp(seconds * 1e9, 0.0, kLatest));
}

// The format counts in microseconds.
std::string microseconds_text(int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

}  // namespace

void TraceEvents::begin_event(char phase, int process, int thread, std::string_view name) {
  fmt::format_to(std::back_inserter(text_), R"({}{{"ph":"{}","pid":{},"tid":{},"name":{})",
                 text_.empty() ? "" : ",\n", phase, process, thread, json_string(name));
}

void TraceEvents::name_process(int process, std::string_view name) {
  begin_event('M', process, 0, "process_name");
  text_ += fmt::format(R"(,"args":{{"name":{}}}}})", json_string(name));
}

TraceLane TraceEvents::add_thread(int process, int thread, std::string_view name) {
  begin_event('M', process, thread, "thread_name");
  text_ += fmt::format(R"(,"args":{{"name":{}}}}})", json_string(name));
  return {process, thread};
}

TraceLane TraceEvents::add_slice(TraceLane& lane, const TraceSlice& slice) {
  const int64_t begin = std::clamp(nanoseconds_of(slice.begin), lane.free, lane.end);
  lane.free = std::clamp(nanoseconds_of(slice.end), begin, lane.end);
  if (lane.free > begin) {
    begin_event('X', lane.process, lane.thread, slice.name);
    text_ += fmt::format(R"(,"cat":"{}","ts":{},"dur":{})", slice.category,
                         microseconds_text(begin), microseconds_text(lane.free - begin));
    if (!slice.cause.empty())
      text_ += fmt::format(R"(,"args":{{"cause":{}}})", json_string(slice.cause));
    text_ += '}';
  }
  return {lane.process, lane.thread, begin, lane.free};
}

void TraceEvents::add_counters(int process, std::string_view name, double seconds,
                               std::span<const std::pair<std::string_view, int64_t>> values) {
  begin_event('C', process, 0, name);
  text_ += fmt::format(R"(,"ts":{},"args":{{)", microseconds_text(nanoseconds_of(seconds)));
  std::string_view separator;
  for (const auto& [key, value] : values) {
    text_ += fmt::format(R"({}"{}":{})", std::exchange(separator, ","), key, value);
  }
  text_ += "}}";
}

std::string TraceEvents::json() && {
  return "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n" + std::move(text_) + "\n]}\n";
}

}  // namespace shardplan
