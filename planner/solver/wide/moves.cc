#include "planner/solver/wide/moves.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/hash.h"

namespace shardplan::solver {
namespace {

// Annealing sweeps the library, so a larger one buys variety with fewer sweeps.
constexpr int kLeastMovesKept = 1500;
constexpr int kMovesKeptPerVariable = 2;

void rate_move(const Walk& walk, Move& move) {
  move.regret = move.effect.cost;
  move.heft = 0;
  for (const auto [begin, end, bytes] : move.effect.shifts) {
    for (int point = begin; point < end; ++point) {
      move.regret += walk.tariff().prices[point] * bytes;
      move.heft += walk.weights()[point] * std::abs(bytes);
    }
    walk.budget().spend(end - begin);
  }
}

bool overfills(const Walk& walk, const Effect& effect) {
  return std::ranges::any_of(effect.shifts, [&](const Shift& shift) {
    const auto excess = walk.excess().subspan(shift.begin, shift.end - shift.begin);
    return shift.bytes > 0 && std::ranges::max(excess) + shift.bytes > 0;
  });
}

}  // namespace

Moves::Moves(const Network& network)
    : capacity_(std::max(kLeastMovesKept, kMovesKeptPerVariable * network.variables())),
      wanted_(network.vertices.size(), -1) {}

void Moves::propose(Walk& walk, std::span<const Change> changes) {
  for (const auto [variable, option] : changes) {
    if (walk.choices()[variable] != option) wanted_[variable] = option;
  }
  std::vector<Change>& piece = piece_.there;
  const auto reach = [&](int variable) {
    if (wanted_[variable] >= 0) piece.push_back({variable, std::exchange(wanted_[variable], -1)});
  };
  for (const Change& start : changes) {
    piece.clear();
    reach(start.variable);
    for (int next = 0; next < count(piece); ++next) {  // NOLINT(modernize-loop-convert): it grows
      for (const Arc& arc : walk.network().arcs[piece[next].variable]) reach(arc.neighbour);
    }
    if (!piece.empty()) try_piece(walk);
  }
}

void Moves::propose_all(Walk& walk, const Choices& other) {
  std::vector<Change> changes;
  for (int variable = 0; variable < count(other); ++variable) {
    if (other[variable] != walk.choices()[variable]) changes.push_back({variable, other[variable]});
  }
  walk.budget().spend(count(other));
  propose(walk, changes);
}

void Moves::try_piece(Walk& walk) {
  Move& move = piece_;
  move.effect.time = -1;
  walk.foresee(move.there, move.effect);
  rate_move(walk, move);
  if (move.heft > 0) {
    move.key = move.size = 0;
    move.back.clear();
    for (const auto [variable, option] : move.there) {
      const int old = walk.choices()[variable];
      move.back.push_back({variable, old});
      move.key += mix(mix(mix(0, variable), std::min(option, old)), std::max(option, old));
      move.size += walk.network().degree(variable) + count(walk.tariff().loads(variable));
    }
    learn(move);
  }
  const bool is_gain = move.effect.cost < 0 || (move.effect.cost == 0 && move.regret <= 0);
  if (is_gain && !overfills(walk, move.effect)) walk.make(move.there, move.effect);
}

void Moves::learn(const Move& move) {
  if (keys_.insert(move.key).second) moves_.push_back({move.there, move.back, move.key, move.size});
}

void Moves::rate(Walk& walk) {
  for (Move& move : moves_) {
    walk.foresee(move.from(walk.choices()), move.effect);
    rate_move(walk, move);
  }
  if (moves_.size() <= capacity_) return;
  std::ranges::sort(moves_, {}, [](const Move& move) {
    return std::pair(move.heft > 0 ? move.regret / move.heft : HUGE_VAL, move.key);
  });
  for (const Move& move : std::span(moves_).subspan(capacity_)) keys_.erase(move.key);
  moves_.resize(capacity_);
}

}  // namespace shardplan::solver
