// What the server tells of its work, for logs and metrics.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace shardplan {

// How a call came by its answer.
enum class Origin : uint8_t {
  kComputed,  // for it
  kShared,    // for an identical call in flight
  kCached,
  kNone,  // it was turned away, or left first
};

std::string_view name_of(Origin origin);

struct CallRecord {
  std::string_view method;
  std::string peer;
  std::string_view status;  // gRPC's name for it, such as "OK"
  std::string error;
  Origin origin = Origin::kNone;
  double seconds = 0;
  int64_t request_bytes = 0;
  int64_t response_bytes = 0;
};

// Gets each call as it ends, on any thread. It must not block.
using CallObserver = std::function<void(const CallRecord&)>;

// Of the planning pool and the cache. Identical calls count as one task.
struct ServerLoad {
  int64_t running_tasks = 0;
  int64_t waiting_tasks = 0;
  int64_t started_tasks = 0;  // ever
  int64_t waiting_calls = 0;
  int64_t cached_answers = 0;
  int64_t cached_bytes = 0;
};

}  // namespace shardplan
