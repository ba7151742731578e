// Writes Trace Event JSON. Perfetto drops a slice that overlaps another of its thread without lying
// inside it, so times are rounded once, and slices are kept within their bounds.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace shardplan {

// The part of a thread, or of a slice in it, that is still free. In nanoseconds.
struct TraceLane {
  int process = 0;
  int thread = 0;
  int64_t free = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
};

struct TraceSlice {
  std::string_view category;
  std::string_view name;
  double begin = 0;  // in seconds
  double end = 0;
  std::string_view cause;
};

class TraceEvents {
 public:
  void name_process(int process, std::string_view name);
  TraceLane add_thread(int process, int thread, std::string_view name);

  // Returns its inside. One that rounds to no time is left out.
  TraceLane add_slice(TraceLane& lane, const TraceSlice& slice);

  void add_counters(int process, std::string_view name, double seconds,
                    std::span<const std::pair<std::string_view, int64_t>> values);

  std::string json() &&;

 private:
  void begin_event(char phase, int process, int thread, std::string_view name);

  std::string text_;
};

}  // namespace shardplan
