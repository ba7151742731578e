#include "device_matrix/halo.h"

#include <set>

#include "tests/support/property.h"

namespace shardplan {
namespace {

using InputSet = std::set<int64_t>;

void insert_range(InputSet& indices, Range range) {
  for (int64_t index = range.begin; index < range.end; ++index) indices.insert(index);
}

WindowedSplit draw_windowed_split() {
  const Window window = {draw(1, 5), draw(1, 3), draw(1, 3), draw(-2, 4)};
  const int64_t length = window.span() + draw(2, 20);
  const int64_t padded = window.pad_before + length + draw(0, 4);
  return {window,
          length,
          ((padded - window.span()) / window.stride) + 1,
          {{0, draw(2, 4)}, {1, draw(1, 3)}}};
}

// By sliding the window over each output.
InputSet inputs_read(const WindowedSplit& split, Range output) {
  const Window& window = split.window;
  InputSet read;
  for (int64_t index = output.begin; index < output.end; ++index) {
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t input = (index * window.stride) - window.pad_before + (tap * window.dilation);
      if (input >= 0 && input < split.input_length) read.insert(input);
    }
  }
  return read;
}

TEST_CASE("Every shard gets all that its windows read, from shards that hold and send it") {
  check_property(300, [] {
    const WindowedSplit split = draw_windowed_split();
    const std::vector<Halo> halos = halos_of(split);
    for (int position = 0; position < count(halos); ++position) {
      const Halo& halo = halos[position];
      InputSet available;
      insert_range(available, halo.held);
      for (const HaloTransfer& received : halo.receives) {
        const Halo& sender = halos[received.position];
        RC_ASSERT(sender.held.begin <= received.range.begin);
        RC_ASSERT(received.range.end <= sender.held.end);
        RC_ASSERT(std::ranges::count(sender.sends, HaloTransfer{position, received.range}) == 1);
        insert_range(available, received.range);
      }
      RC_ASSERT(std::ranges::includes(available, inputs_read(split, halo.output)));
      if (halo.output.length() == 0) continue;
      RC_ASSERT(halo.pad_left + halo.needed.length() + halo.pad_right ==
                ((halo.output.length() - 1) * split.window.stride) + split.window.span());
    }
  });
}

TEST_CASE("A halo between all pairs of thousands of shards is refused") {
  const WindowedSplit split = {{.kernel = 4095, .pad_before = 2047}, 4096, 4096, {{0, 4096}}};
  CHECK_THROWS_WITH(halos_of(split), mentions("limit of 524288 halo transfers"));
}

}  // namespace
}  // namespace shardplan
