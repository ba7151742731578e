#include "device_matrix/layout.h"

#include "device_matrix/shards.h"
#include "device_matrix/tensor_map.h"
#include "tests/device_matrix/ownership.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

Layout on_dp_tp(std::string_view text) {
  return parse_layout(text, parse_device_matrix("dp=2,tp=2,one=1"));
}

Indices indices_held(int64_t length, const Cuts& cuts, const Coordinates& device) {
  Indices indices;
  for (const Range range : held_ranges(length, cuts, device)) {
    for (int64_t index = range.begin; index < range.end; ++index) indices.push_back(index);
  }
  return indices;
}

TEST_CASE("A bad device matrix is refused with its cause") {
  CHECK_THROWS_WITH(parse_device_matrix("x=4,y"), mentions("NAME=SIZE"));
  CHECK_THROWS_WITH(parse_device_matrix("x=4,x=2"), mentions("two axes are named x"));
  CHECK_THROWS_WITH(parse_device_matrix("x=0"), mentions("size 0"));
  CHECK_THROWS_WITH(parse_device_matrix("3d=2"), mentions("must be a letter"));
  CHECK_THROWS_WITH(parse_device_matrix(""), mentions("0 axes"));
  CHECK_THROWS_WITH(parse_device_matrix("x=4,y=4611686018427387904"), mentions("limit"));
  CHECK_THROWS_WITH(unnamed_device_matrix({2, 2}, {0, 1, 2}), mentions("3 are listed"));
  CHECK_THROWS_WITH(unnamed_device_matrix({2}, {7, 7}), mentions("rank 7 is listed twice"));
  CHECK_THROWS_WITH(unnamed_device_matrix({2}, {0, -1}), mentions("rank -1 is negative"));
}

TEST_CASE("Layout text gives the cuts of each dimension, major first, and the pending sum") {
  CHECK(on_dp_tp("tp.dp,_") == Layout{.dims = {{{1, 2}, {0, 2}}, {}}});
  CHECK(on_dp_tp("3.tp/sum=dp") == Layout{{{{Cut::kLocal, 3}, {1, 2}}}, {0}});
  CHECK(on_dp_tp("/sum=tp.dp") == Layout{.pending = {0, 1}});
  CHECK(on_dp_tp("") == whole_layout(0));
}

TEST_CASE("Spellings of the same ownership give equal layouts") {
  CHECK(on_dp_tp("one.tp/sum=dp") == on_dp_tp("1.tp/sum=dp.one"));
  CHECK(on_dp_tp("2.one.3.tp") == on_dp_tp("6.tp"));
  CHECK(on_dp_tp("3.one") == on_dp_tp("_"));
}

TEST_CASE("Any matrix and layout survive being written and read") {
  check_property(200, [] {
    const DeviceMatrix matrix = draw_matrix();
    const Shape shape = draw_shape();
    const Layout layout = draw_layout(matrix, shape);
    check_layout(layout, shape, matrix);
    RC_ASSERT(parse_device_matrix(to_text(matrix)) == matrix);
    RC_ASSERT(parse_layout(to_text(layout, matrix), matrix) == layout);
  });
}

TEST_CASE("Bad layout text is refused with its cause") {
  CHECK_THROWS_WITH(on_dp_tp("pp"), mentions("pp") && mentions("there is no axis"));
  CHECK_THROWS_WITH(on_dp_tp("tp,tp"), mentions("axis tp is used twice"));
  CHECK_THROWS_WITH(on_dp_tp("tp/sum=tp"), mentions("axis tp is used twice"));
  CHECK_THROWS_WITH(on_dp_tp("tp,,dp"), mentions("an entry is empty"));
  CHECK_THROWS_WITH(on_dp_tp("tp."), mentions("there is no axis"));
  CHECK_THROWS_WITH(on_dp_tp("tp.3"), mentions("followed by an axis"));
  CHECK_THROWS_WITH(on_dp_tp("0.tp"), mentions("a local factor is 0"));
  CHECK_THROWS_WITH(on_dp_tp("_/max=tp"), mentions("/sum=AXIS"));
  CHECK_THROWS_WITH(on_dp_tp("_/sum="), mentions("/sum=AXIS"));
}

TEST_CASE("A layout must suit its shape") {
  const DeviceMatrix matrix = parse_device_matrix("dp=2,tp=2");
  CHECK_THROWS_WITH(check_layout(on_dp_tp("tp"), {4, 4}, matrix), mentions("2 dimensions"));
  CHECK_THROWS_WITH(check_layout(on_dp_tp("3.tp"), {8}, matrix), mentions("must divide"));
  CHECK_THROWS_WITH(check_layout(on_dp_tp("dp.3.tp"), {7}, matrix), mentions("must divide"));
  CHECK_NOTHROW(check_layout(on_dp_tp("3.tp"), {9}, matrix));
}

TEST_CASE("A tensor map counts axes from the right") {
  const DeviceMatrix matrix = parse_device_matrix("x=2,y=4");
  CHECK(to_text(layout_from_tensor_map({0, -1, 1}, matrix), matrix) == "y,_,x");
  CHECK(tensor_map_of(parse_layout("y,_,x", matrix), matrix) == TensorMap{0, -1, 1});
  CHECK_FALSE(tensor_map_of(parse_layout("x.y", matrix), matrix).has_value());
  CHECK_THROWS_WITH(layout_from_tensor_map({2}, matrix), mentions("give -1 to 1"));
  CHECK_THROWS_WITH(layout_from_tensor_map({0, 0}, matrix), mentions("uses 0 twice"));
}

TEST_CASE("An uneven split leaves the last shards short, or empty") {
  const Cuts over_four = {{0, 4}};
  CHECK(indices_held(10, over_four, {2}) == Indices{6, 7, 8});
  CHECK(indices_held(10, over_four, {3}) == Indices{9});
  CHECK(indices_held(5, over_four, {3}).empty());
}

TEST_CASE("Two axes on an uneven dimension cut one after the other, not four ways at once") {
  const Cuts cuts = on_dp_tp("tp.dp").dims[0];
  CHECK(indices_held(5, cuts, {0, 0}) == Indices{0, 1});
  CHECK(indices_held(5, cuts, {0, 1}) == Indices{3});
  CHECK(indices_held(5, cuts, {1, 0}) == Indices{2});
  CHECK(indices_held(5, cuts, {1, 1}) == Indices{4});
}

TEST_CASE("A local factor gives each device its share of Q, of K and of V") {
  CHECK(indices_held(12, on_dp_tp("3.tp").dims[0], {0, 0}) == Indices{0, 1, 4, 5, 8, 9});
}

TEST_CASE("Ranges, shard shapes and the largest shard agree with ownership") {
  check_property(200, [] {
    const DeviceMatrix matrix = draw_matrix();
    const int64_t length = draw(1, 72);
    const Layout layout = draw_layout(matrix, {length});
    const Cuts& cuts = layout.dims[0];
    Indices sizes;
    for (const Coordinates& device : every_device(matrix)) {
      const Indices owned = owned_indices(length, cuts, device);
      RC_ASSERT(indices_held(length, cuts, device) == owned);
      RC_ASSERT(shard_shape({length}, layout, device) == Shape{count(owned)});
      sizes.push_back(count(owned));
    }
    const auto [least, most] = std::ranges::minmax(sizes);
    RC_ASSERT(largest_shard_shape({length}, layout) == Shape{most});
    RC_ASSERT(splits_evenly(length, cuts) == (least == most));
  });
}

}  // namespace
}  // namespace shardplan
