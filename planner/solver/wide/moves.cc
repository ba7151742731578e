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

void rate_move(const Walk& walk, const Effect& effect, Move& move) {
  move.regret = effect.cost;
  move.heft = 0;
  for (int at = 0; at < count(effect.usage); ++at) {
    move.regret += walk.tariff().prices[effect.begin + at] * effect.usage[at];
    move.heft += walk.weights()[effect.begin + at] * std::abs(effect.usage[at]);
  }
}

bool overfills(const Walk& walk, const Effect& effect) {
  for (int at = 0; at < count(effect.usage); ++at) {
    if (effect.usage[at] > 0 && walk.excess()[effect.begin + at] + effect.usage[at] > 0)
      return true;
  }
  return false;
}

}  // namespace

Moves::Moves(const Network& network)
    : capacity_(std::max(kLeastMovesKept, kMovesKeptPerVariable * network.variables())),
      wanted_(network.vertices.size(), -1) {}

void Moves::propose(Walk& walk, std::span<const Change> changes) {
  for (const auto [variable, option] : changes) {
    if (walk.choices()[variable] != option) wanted_[variable] = option;
  }
  const auto reach = [&](int variable) {
    if (wanted_[variable] >= 0) piece_.push_back({variable, std::exchange(wanted_[variable], -1)});
  };
  for (const Change& start : changes) {
    piece_.clear();
    reach(start.variable);
    for (int next = 0; next < count(piece_); ++next) {  // NOLINT(modernize-loop-convert): it grows
      for (const Arc& arc : walk.network().arcs[piece_[next].variable]) reach(arc.neighbour);
    }
    if (!piece_.empty()) try_piece(walk);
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
  const Effect effect = walk.attempt(piece_);
  Move move;
  rate_move(walk, effect, move);
  const bool is_gain = effect.cost < 0 || (effect.cost == 0 && move.regret <= 0);
  if (move.heft > 0) {
    for (int at = 0; at < count(piece_); ++at) {
      const auto [variable, option] = piece_[at];
      const int old = walk.way_back()[at].option;
      move.key += mix(mix(mix(0, variable), std::min(option, old)), std::max(option, old));
      move.size += count(walk.network().arcs[variable]) + count(walk.tariff().loads(variable));
    }
    if (keys_.insert(move.key).second) {
      move.there = piece_;
      move.back.assign(walk.way_back().begin(), walk.way_back().end());
      moves_.push_back(std::move(move));
    }
  }
  is_gain && !overfills(walk, effect) ? walk.keep() : walk.undo();
}

void Moves::learn(const Move& move) {
  if (keys_.insert(move.key).second) moves_.push_back(move);
}

void Moves::rate(Walk& walk) {
  for (Move& move : moves_) {
    rate_move(walk, walk.attempt(move.from(walk.choices())), move);
    walk.undo();
  }
  if (moves_.size() <= capacity_) return;
  std::ranges::sort(moves_, {}, [](const Move& move) {
    return std::pair(move.heft > 0 ? move.regret / move.heft : HUGE_VAL, move.key);
  });
  for (const Move& move : std::span(moves_).subspan(capacity_)) keys_.erase(move.key);
  moves_.resize(capacity_);
}

}  // namespace shardplan::solver
