// A model laid out for the wide search: each distinct table once, and in floats for messages.
// It never changes, so threads share it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "planner/solver/kernels/soft_min.h"
#include "planner/solver/model.h"

namespace shardplan::solver {

// Reading a table at an unforeseeable place takes as long as so many entries in a row.
constexpr int64_t kWorkPerLookup = 6;

// Variables are in the program's order, so each neighbour is on one side or the other.
enum Side : uint8_t { kEarlier, kLater };

struct Vertex {
  int options = 0;
  int first = 0;                    // in a flat array with a padded row per variable
  std::array<int, 2> inbox{};       // by side: where the messages from there begin, a row each
  std::array<int, 2> neighbours{};  // by side
  int64_t work = 0;                 // of its turn in a pass
  double pull = 0;                  // the sum of its links' strengths

  int width() const { return kernels::padded(options); }
  // Messages run along chains through the program, and each chain gets an equal share of a belief.
  int chains() const { return std::max({1, neighbours[kEarlier], neighbours[kLater]}); }

  template <typename Flat>
  auto row_of(Flat& flat) const {
    return std::span(flat).subspan(first, options);
  }
};

struct Network {
  // The model must come from narrow(), and outlive this.
  explicit Network(const Model& reduced);

  int variables() const { return count(vertices); }
  int degree(int variable) const { return count(arcs[variable]); }
  std::span<const kernels::Wire> wires_to(int variable, Side side) const {
    const int earlier = vertices[variable].neighbours[kEarlier];
    return side == kEarlier ? wires[variable].first(earlier) : wires[variable].subspan(earlier);
  }

  const Model* model;
  std::vector<Vertex> vertices;
  Lists<Load> loads;

  // By variable and link, the earlier neighbours first.
  Lists<Arc> arcs;
  Lists<kernels::Wire> wires;
  Lists<float> strengths;  // the table's mean entry

  Cost ceiling = 0;  // no allowed choices cost more
  Cost floor = 0;    // nor less: each table's least entry
  // A forbidden entry is just above the ceiling, as a larger float would swallow its neighbours.
  std::vector<float> costs;  // flat
  std::vector<float> tables;
  std::array<int, 2> inbox_sizes{};
  int widest = 0;
  int64_t pass_work = 0;
};

}  // namespace shardplan::solver
