// What the devices at one pipeline position hold as they take their turns.
#pragma once

#include <cstdint>
#include <vector>

#include "planner/explain/turn_shapes.h"

namespace shardplan {

// Over a step, the curve keeps the least and the most of about so many equal periods.
constexpr int64_t kCurvePeriods = 256;

struct HeldMemory {
  double seconds = 0;
  MemoryBreakdown memory;
};

// A block adds what it keeps as its forward ends, and is at its fullest as its backward begins.
class MemoryCurve {
 public:
  MemoryCurve(const Decisions& decisions, const Ledger& ledger, int position, double step_seconds);

  // Turns come in order.
  void follow(const Turn& turn, const TurnShape& shape, double begin);

  std::vector<HeldMemory> points(double end) &&;

 private:
  // What one micro-batch holds in a stage, by block.
  struct Profile {
    std::vector<MemoryBreakdown> kept;  // before each, and after the last
    std::vector<MemoryBreakdown> peaks;
    int fullest = 0;
  };

  void note(double seconds, const MemoryBreakdown& memory);
  void end_period();

  int64_t positions_;
  double period_;
  std::vector<Profile> profiles_;  // of its stages
  MemoryBreakdown held_;           // between turns
  std::vector<HeldMemory> points_;
  HeldMemory least_;  // so far in this period
  HeldMemory most_;
  double period_end_ = 0;
};

}  // namespace shardplan
