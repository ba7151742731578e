// The ways a request fails. The server maps each to a gRPC status once, the CLI to an exit code.
#pragma once

#include <stdexcept>
#include <stop_token>
#include <utility>

#include <fmt/core.h>

namespace shardplan {

// The request is wrong. The message names the field, operator or tensor, and what would work.
struct BadInput : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The request is valid but has no answer. The message says what is short, and by how much.
struct NoSolution : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The caller left before the answer was ready.
struct Cancelled : std::runtime_error {
  Cancelled() : std::runtime_error("cancelled") {}
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw BadInput(fmt::format(message, std::forward<Args>(args)...));
}

inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
}

}  // namespace shardplan
