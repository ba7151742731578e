// The part of network.h that passes halos.
#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "planner/verify/simulator/network.h"

namespace shardplan::numeric {
namespace {

// Where a range of a dimension lies in an array that starts at index `origin` of it.
Indices places_of(Range range, int64_t origin) {
  Indices places(std::max<int64_t>(range.length(), 0));
  std::iota(places.begin(), places.end(), range.begin - origin);
  return places;
}

Range kept_range(const Halo& halo) {
  return {std::max(halo.held.begin, halo.needed.begin), std::min(halo.held.end, halo.needed.end)};
}

int64_t padded_origin(const Halo& halo) { return halo.needed.begin - halo.pad_left; }

int64_t padded_length(const Halo& halo) {
  return halo.pad_left + halo.needed.length() + halo.pad_right;
}

// Adds a range of one array into another. Each starts at its own index of the dimension.
void pass_range(Range range, int dim, const Array& from, int64_t from_origin, Array& to,
                int64_t to_origin) {
  add_along(to, dim, places_of(range, to_origin),
            take_along(from, dim, places_of(range, from_origin)));
}

Shape with_length(Shape shape, int dim, int64_t length) {
  if (dim < 0 || dim >= count(shape)) refuse("there is no dimension {} for a halo", dim);
  shape[dim] = length;
  return shape;
}

void expect_runnable(const WindowedSplit& split) {
  constexpr int64_t kLongest = int64_t{1} << 24;
  if (std::ranges::any_of(split.cuts, &Cut::is_local)) refuse("a halo's dimension has a local cut");
  const Window& window = split.window;
  const auto [least, most] = std::minmax(
      {window.kernel, window.stride, window.dilation, split.input_length, split.output_length});
  if (least < 1 || most > kLongest || window.pad_before < -kLongest ||
      window.pad_before > kLongest) {
    refuse("a halo's window or lengths are out of range");
  }
}

int neighbour_at(const std::vector<int>& neighbours, int64_t position) {
  if (neighbours[position] < 0) refuse("a halo's other end is not in the device's group");
  return neighbours[position];
}

}  // namespace

// For each worker, the members of its group by their positions along the dimension, and -1 for a
// position that none has. Where no data moves, no group is needed.
std::vector<Network::Members> Network::halo_neighbours(const HaloExchange& exchange, int workers) {
  const WindowedSplit& split = exchange.split;
  expect_cuts(split.cuts);
  expect_runnable(split);
  std::vector<Members> neighbours(workers);
  if (longest_halo(split) == 0) return neighbours;
  const size_t positions = halos_of(split).size();
  for (const Members& members : groups_for_collective(split_axes(split.cuts), workers)) {
    Members by_position(positions, -1);
    for (const int worker : members) {
      by_position[shard_position(split.cuts, coordinates(worker))] = worker;
    }
    for (const int worker : members) neighbours[worker] = by_position;
  }
  return neighbours;
}

Shards Network::exchange_halos(const HaloExchange& exchange, double padding, const Shards& shards) {
  const std::vector<Members> neighbours = halo_neighbours(exchange, count(shards));
  const std::vector<Halo> halos = halos_of(exchange.split);
  const int dim = exchange.dim;
  Shards padded;
  for (int worker = 0; worker < count(shards); ++worker) {
    const Halo& halo = halos[shard_position(exchange.split.cuts, coordinates(worker))];
    const Array& own = shards[worker];
    expect_shape(own, with_length(own.shape, dim, halo.held.length()));
    Array joined = filled(with_length(own.shape, dim, halo.needed.length()));
    pass_range(kept_range(halo), dim, own, halo.held.begin, joined, halo.needed.begin);
    for (const auto& [position, range] : halo.receives) {
      pass_range(range, dim, shards[neighbour_at(neighbours[worker], position)],
                 halos[position].held.begin, joined, halo.needed.begin);
    }
    padded.push_back(
        take_along(joined, dim, places_of({0, padded_length(halo)}, halo.pad_left), padding));
  }
  return padded;
}

Shards Network::return_halos(const HaloExchange& exchange, const Shards& gradients) {
  const std::vector<Members> neighbours = halo_neighbours(exchange, count(gradients));
  const std::vector<Halo> halos = halos_of(exchange.split);
  const int dim = exchange.dim;
  Shards sums;
  for (int worker = 0; worker < count(gradients); ++worker) {
    const Halo& halo = halos[shard_position(exchange.split.cuts, coordinates(worker))];
    const Array& own = gradients[worker];
    Array& sum = sums.emplace_back(filled(with_length(own.shape, dim, halo.held.length())));
    pass_range(kept_range(halo), dim, own, padded_origin(halo), sum, halo.held.begin);
    for (const auto& [position, range] : halo.sends) {
      pass_range(range, dim, gradients[neighbour_at(neighbours[worker], position)],
                 padded_origin(halos[position]), sum, halo.held.begin);
    }
  }
  return sums;
}

}  // namespace shardplan::numeric
