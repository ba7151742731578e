// The short texts of flags and attributes. An input is two lines, read in every notation.
#include "base/printable.h"
#include "base/text.h"
#include "device_matrix/shards.h"
#include "planner/rules/graph_builder.h"
#include "server/address.h"
#include "tests/fuzz/target.h"

namespace shardplan::fuzz {
namespace {

std::vector<std::string> notation_seeds() {
  return {"dp=2,tp=3\ndp,3.tp,_",
          "x=4,y=2,z=1\n_,x.z,_/sum=y",
          "a=2,b=2\n/sum=a.b",
          "abc,dc->abd reduced=c\n",
          "abc,dc->abd whole=b\n",
          "1.5 GiB\nbfloat16",
          "*.q_[pk]roj.?\nlayers.0.q_proj.w",
          "127.0.0.1:50051\n",
          "unix:///run/shardplan.sock\n"};
}

void check_mesh_and_layout(const std::string& mesh_text, const std::string& layout_text) {
  const DeviceMatrix matrix = parse_device_matrix(mesh_text);
  must_accept([&] { expect(parse_device_matrix(to_text(matrix)) == matrix, "a mesh reads back"); });
  const Layout layout = parse_layout(layout_text, matrix);
  must_accept([&] {
    expect(parse_layout(to_text(layout, matrix), matrix) == layout, "a layout reads back");
  });
  const Shape shape(layout.dims.size(), 360);
  check_layout(layout, shape, matrix);
  const Shape largest = largest_shard_shape(shape, layout);
  const Shape last = shard_shape(shape, layout, coordinates_at(matrix, device_count(matrix) - 1));
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    expect(0 <= last[dim] && last[dim] <= largest[dim], "no shard exceeds the largest");
  }
}

void check_rule(const std::string& text) {
  GraphBuilder builder("ruled");
  const TensorId x = builder.input("x", {2, 1, 4}, DType::kFloat32);
  const TensorId weight = builder.parameter("weight", {4, 4});
  builder.declare({"y", {2, 1, 4}});
  builder.apply("y", "custom", {x, weight}, {{"rule", text}});
}

// An address is only read, and never opened.
void check_notations(const std::string& input) {
  const std::string first = input.substr(0, input.find('\n'));
  const std::string second = input.substr(input.find('\n') + 1);
  may_refuse([&] { check_mesh_and_layout(first, second); });
  may_refuse([&] { check_rule(first); });
  may_refuse([&] { check_address(first); });
  may_refuse([&] { parse_dtype(second); });
  expect(parse_bytes(first).value_or(0) >= 0, "a size is not negative");
  expect(!matches_glob(first, second) || matches_glob("*" + first, second),
         "a star before a glob takes no match away");
  expect(printable(input).find('\n') == std::string::npos, "printable text is one line");
}

}  // namespace

Target notation_target() { return {"notation", notation_seeds, check_notations}; }

}  // namespace shardplan::fuzz
