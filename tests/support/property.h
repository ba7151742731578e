// RapidCheck properties as Catch2 assertions, with the same cases on every run.
#pragma once

#include <cstdint>
#include <functional>
#include <sstream>
#include <vector>

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include "tests/support/catch.h"

namespace shardplan {

// `property` draws its own input and judges with RC_ASSERT. A failing case is shrunk, and reported
// with whatever it wrote to RC_LOG().
inline void check_property(int cases, const std::function<void()>& property) {
  rc::detail::TestListenerAdapter silent;
  const rc::detail::TestResult result =
      rc::detail::checkProperty(rc::detail::toProperty([&] { property(); }), {},
                                {.seed = 1, .maxSuccess = cases}, silent, {});
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  INFO(report.str());
  CHECK(result.is<rc::detail::SuccessResult>());
}

// Both ends are included. It shrinks toward `least`.
inline int draw(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

template <typename Value>
Value draw_from(const std::vector<Value>& values) {
  return values[draw(0, static_cast<int>(values.size()) - 1)];
}

template <typename Value>
std::vector<Value> shuffled(std::vector<Value> values) {
  const auto most = static_cast<int>(values.size()) - 1;
  for (int place = 0; place < most; ++place) std::swap(values[place], values[draw(place, most)]);
  return values;
}

}  // namespace shardplan
