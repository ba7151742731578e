// The solver's inner loops, in the widest vector instructions that the processor has.
// Integer arithmetic makes every instruction set give the same result.
#pragma once

#include <cstdint>
#include <span>

namespace shardplan::solver::kernels {

// Sums saturate here. Two entries add without overflow.
constexpr int64_t kInfinite = (int64_t{1} << 62) - 1;

// Rows are read in whole vectors, so this many entries past the end of a row must be readable.
constexpr int kRowPadding = 8;

// For each of a run of cells, `per_cell` rows of `length` entries in [0, kInfinite].
struct Rows {
  const int64_t* entries = nullptr;
  const int32_t* starts = nullptr;  // row r of cell c begins at entries[starts[c * per_cell + r]]
  int per_cell = 0;                 // at least one
  int length = 0;                   // at least one
};

// Adds up each cell's rows and keeps the least entry: rows {1, 5} and {7, 2} give 7.
void min_plus(const Rows& rows, std::span<int64_t> cells);

// The least entry of any sign; the largest int64_t if there is none.
int64_t least_entry(std::span<const int64_t> entries);

}  // namespace shardplan::solver::kernels
