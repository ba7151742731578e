#include "planner/placement/tables/board.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"

namespace shardplan::tables {

void Phase::focus(int sharpness, double scale) {
  constexpr double kShortest = 1e-15;
  sharpness_ = sharpness;
  scale_ = std::max({scale, longest(), kShortest});
  for (int rank = 0; rank < count(seconds_); ++rank) powers_[rank] = power_of(seconds_[rank]);
}

double Phase::power_of(double seconds) const {
  // Clamped so that no power underflows or overflows.
  const double most = sharpness_ <= 4 ? 1e12 : 100;
  double power = std::clamp(seconds / scale_, 1 / most, most);
  for (int times = 0; times < sharpness_; ++times) power *= power;
  return power;
}

void Phase::add(int first, int ranks, double seconds) {
  for (int rank = first; rank < first + ranks; ++rank) {
    seconds_[rank] += seconds;
    powers_[rank] = power_of(seconds_[rank]);
  }
}

double Phase::rise(int first, int ranks, double seconds) const {
  double rise = 0;
  for (int rank = first; rank < first + ranks; ++rank) {
    rise += power_of(seconds_[rank] + seconds) - powers_[rank];
  }
  return rise;
}

double Phase::sum() const { return std::accumulate(powers_.begin(), powers_.end(), 0.0); }

double Phase::mean(double sum) const {
  double root = sum / count(powers_);
  for (int times = 0; times < sharpness_; ++times) root = std::sqrt(root);
  return root * scale_;
}

int Phase::slowest() const {
  return static_cast<int>(std::ranges::max_element(seconds_) - seconds_.begin());
}

Board::Board(const Menu& menu, Room room)
    : menu_(&menu),
      room_(room),
      seats_(menu.options.size()),
      lookups_(menu.ranks),
      exchanges_(menu.ranks),
      device_bytes_(menu.ranks),
      host_bytes_(menu.ranks / menu.ranks_per_node),
      route_users_(menu.latencies.size()) {}

void Board::focus(int sharpness, double lookup_seconds, double exchange_seconds) {
  lookups_.focus(sharpness, lookup_seconds);
  exchanges_.focus(sharpness, exchange_seconds);
}

void Board::load(const Option& option, const Seat& seat, int sign) {
  for (const int block : seat.blocks) {
    const int first = block * option.span;
    lookups_.add(first, option.span, sign * option.lookup_seconds);
    exchanges_.add(first, option.span, sign * option.exchange_seconds);
    for (int rank = first; rank < first + option.span; ++rank) {
      device_bytes_[rank] += sign * option.device_bytes;
      host_bytes_[rank / menu_->ranks_per_node] += sign * option.host_bytes;
    }
  }
  server_bytes_ += sign * option.server_bytes;
  route_users_[option.route] += sign;
  work_ += option.ranks();
}

void Board::put(int table, Seat seat) {
  load(menu_->options[table][seat.option], seat, 1);
  seats_[table] = std::move(seat);
}

Seat Board::take(int table) {
  Seat seat = std::exchange(seats_[table], {});
  load(menu_->options[table][seat.option], seat, -1);
  return seat;
}

bool Board::holds(int table, int rank) const {
  const Seat& seat = seats_[table];
  return std::ranges::binary_search(seat.blocks, rank / menu_->options[table][seat.option].span);
}

bool Board::has_room(const Option& option, int block) const {
  const int per_node = menu_->ranks_per_node;
  const double on_node = option.host_bytes * std::min(option.span, per_node);
  for (int rank = block * option.span; rank < (block + 1) * option.span; ++rank) {
    if (device_bytes_[rank] + option.device_bytes > room_.device) return false;
    if (on_node > 0 && host_bytes_[rank / per_node] + on_node > room_.host) return false;
  }
  return true;
}

// Column-wise pieces that each fit a host alone may not fit it together.
void Board::keep_what_hosts_hold(const Option& option) {
  std::ranges::sort(picked_);
  std::vector<double> hosts = host_bytes_;
  int kept = 0;
  for (const auto& pick : picked_) {
    double& host = hosts[pick.second / menu_->ranks_per_node];
    host += option.host_bytes;
    if (host <= room_.host) picked_[kept++] = pick;
  }
  picked_.resize(kept);
}

bool Board::pick_blocks(const Option& option, bool emptiest) {
  work_ += menu_->ranks;
  if (server_bytes_ + option.server_bytes > room_.server) return false;
  picked_.clear();
  for (int block = 0; block < menu_->ranks / option.span; ++block) {
    if (!has_room(option, block)) continue;
    const int first = block * option.span;
    double score = device_bytes_[first];
    if (!emptiest) {
      score = (lookups_.scale() * lookups_.rise(first, option.span, option.lookup_seconds)) +
              (exchanges_.scale() * exchanges_.rise(first, option.span, option.exchange_seconds));
    } else if (option.host_bytes > 0) {
      score += host_bytes_[first / menu_->ranks_per_node];
    }
    picked_.emplace_back(score, block);
  }
  if (option.pieces > 1 && option.host_bytes > 0) keep_what_hosts_hold(option);
  if (count(picked_) < option.pieces) return false;
  std::ranges::partial_sort(picked_, picked_.begin() + option.pieces);
  picked_.resize(option.pieces);
  return true;
}

Seat Board::picked_seat(int option) const {
  Seat seat{option};
  seat.blocks.reserve(picked_.size());
  for (const auto& pick : picked_) seat.blocks.push_back(pick.second);
  std::ranges::sort(seat.blocks);
  return seat;
}

std::optional<Seat> Board::seat_for(int table, int option, bool emptiest) {
  if (!pick_blocks(menu_->options[table][option], emptiest)) return std::nullopt;
  return picked_seat(option);
}

std::optional<Seat> Board::best_seat(int table) {
  const std::vector<Option>& options = menu_->options[table];
  const double lookup_sum = lookups_.sum();
  const double exchange_sum = exchanges_.sum();
  std::optional<Seat> best;
  double least = 0;
  for (const bool on_device : {true, false}) {
    for (int index = 0; index < count(options); ++index) {
      const Option& option = options[index];
      if ((option.cut.tier == Tier::kDevice) != on_device || !pick_blocks(option, false)) continue;
      double lookups = lookup_sum;
      double exchanges = exchange_sum;
      for (const auto& [score, block] : picked_) {
        lookups += lookups_.rise(block * option.span, option.span, option.lookup_seconds);
        exchanges += exchanges_.rise(block * option.span, option.span, option.exchange_seconds);
      }
      const double seconds = lookups_.mean(lookups) + exchanges_.mean(exchanges) +
                             (route_users_[option.route] == 0 ? menu_->latencies[option.route] : 0);
      if (best && seconds >= least) continue;
      least = seconds;
      best = picked_seat(index);
    }
    if (best) break;
  }
  return best;
}

double Board::latency_seconds() const {
  double seconds = 0;
  for (int route = 0; route < count(route_users_); ++route) {
    if (route_users_[route] > 0) seconds += menu_->latencies[route];
  }
  return seconds;
}

double Board::step_seconds() const {
  return lookups_.longest() + exchanges_.longest() + latency_seconds();
}

double Board::smooth_seconds() const {
  return lookups_.mean(lookups_.sum()) + exchanges_.mean(exchanges_.sum()) + latency_seconds();
}

}  // namespace shardplan::tables
