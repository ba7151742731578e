#pragma once

#include <cstdint>

namespace shardplan {

// How the outputs along one dimension read its inputs: output i reads the `kernel` inputs at
// i * stride - pad_before + k * dilation. What lies outside the input is padding.
// A slice is a window of 1 with negative padding.
struct Window {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;

  // From the first input that one output reads to the last.
  int64_t span() const { return (dilation * (kernel - 1)) + 1; }
  bool operator==(const Window&) const = default;
};

}  // namespace shardplan
