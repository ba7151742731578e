#pragma once

#include <chrono>
#include <cstdio>
#include <string_view>

#include <fmt/core.h>
#include <unistd.h>

namespace shardplan::cli {

// One line on a terminal's standard error, rewritten as a search goes on and wiped when it ends.
class ProgressLine {
 public:
  ~ProgressLine() {
    if (shown_) std::fputs(kWipe, stderr);
  }

  void show(std::string_view text) {
    if (Clock::now() < quiet_until_ || isatty(STDERR_FILENO) == 0) return;
    fmt::print(stderr, "{}{}", kWipe, text);
    shown_ = true;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr const char* kWipe = "\r\x1b[K";
  static constexpr std::chrono::milliseconds kMoment{400};

  Clock::time_point quiet_until_ = Clock::now() + kMoment;
  bool shown_ = false;
};

}  // namespace shardplan::cli
