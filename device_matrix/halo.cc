#include "device_matrix/halo.h"

#include <algorithm>
#include <functional>

#include "base/errors.h"

namespace shardplan {
namespace {

// Each position's chunk, in order: what a device would hold if it kept every part of every cut.
std::vector<Range> chunks_of(int64_t length, Cuts cuts) {
  for (Cut& cut : cuts) cut.axis = Cut::kLocal;
  return held_ranges(length, cuts, {});
}

Halo halo_for(const WindowedSplit& split, Range held, Range output) {
  Halo halo = {.held = held, .output = output};
  if (output.length() == 0) return halo;
  const Window& window = split.window;
  const Range reach = {(output.begin * window.stride) - window.pad_before,
                       ((output.end - 1) * window.stride) - window.pad_before + window.span()};
  const auto inside = [&](int64_t index) {
    return std::clamp<int64_t>(index, 0, split.input_length);
  };
  halo.needed = {inside(reach.begin), inside(reach.end)};
  halo.pad_left = std::clamp<int64_t>(-reach.begin, 0, reach.length());
  halo.pad_right = reach.length() - halo.needed.length() - halo.pad_left;
  return halo;
}

}  // namespace

std::vector<Halo> halos_of(const WindowedSplit& split) {
  const std::vector<Range> inputs = chunks_of(split.input_length, split.cuts);
  const std::vector<Range> outputs = chunks_of(split.output_length, split.cuts);
  std::vector<Halo> halos(inputs.size());
  std::ranges::transform(inputs, outputs, halos.begin(),
                         std::bind_front(halo_for, std::cref(split)));
  int64_t transfers = 0;
  for (int position = 0; position < count(halos); ++position) {
    const Range needed = halos[position].needed;
    auto holder = std::ranges::upper_bound(inputs, needed.begin, {}, &Range::end) - inputs.begin();
    for (; holder < count(inputs) && inputs[holder].begin < needed.end; ++holder) {
      const Range shared = {std::max(needed.begin, inputs[holder].begin),
                            std::min(needed.end, inputs[holder].end)};
      if (holder == position || shared.length() <= 0) continue;
      if (++transfers > kMaxHaloTransfers) {
        refuse(
            "a window that spans {} over {} shards needs more than the limit of {} halo transfers; "
            "split it less",
            split.window.span(), halos.size(), kMaxHaloTransfers);
      }
      halos[position].receives.push_back({holder, shared});
      halos[holder].sends.push_back({position, shared});
    }
  }
  return halos;
}

int64_t shard_position(const Cuts& cuts, const Coordinates& device) {
  int64_t position = 0;
  for (const Cut& cut : cuts) position = (position * cut.parts) + device[cut.axis];
  return position;
}

HaloLengths halo_lengths(const Halo& halo, int64_t position) {
  HaloLengths lengths;
  for (const HaloTransfer& received : halo.receives) {
    (received.position < position ? lengths.left : lengths.right) += received.range.length();
  }
  for (const HaloTransfer& sent : halo.sends) {
    (sent.position < position ? lengths.send_left : lengths.send_right) += sent.range.length();
  }
  return lengths;
}

int64_t longest_halo(const WindowedSplit& split) {
  int64_t longest = 0;
  int64_t position = 0;
  for (const Halo& halo : halos_of(split)) {
    const HaloLengths lengths = halo_lengths(halo, position++);
    longest =
        std::max({longest, lengths.left + lengths.right, lengths.send_left + lengths.send_right});
  }
  return longest;
}

}  // namespace shardplan
