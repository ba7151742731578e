// What exporters to ONNX take apart is put together, with the same values and gradients.
#include <numbers>

#include "planner/canonical/canonical.h"
#include "tests/planner/canonical/sketch.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

std::string kinds_once_fused(const Graph& exported) {
  const Graph fused = canonical_of_export(exported);
  CHECK(checked_canonical(fused, exported) == fused);
  return kinds_of(fused);
}

TEST_CASE("an exported layer norm is one operator, unless it is centred along another dimension") {
  for (const int64_t dim : {-1, 1}) {
    Sketch s;
    const auto mean = [&](TensorId x, int64_t along) {
      return s.op("mean", {x}, {{"dims", Shape{along}}, {"keep_dims", true}});
    };
    const TensorId x = s.input({2, 3, 4});
    const TensorId centred = s.op("sub", {x, mean(x, dim)});
    const TensorId variance = mean(s.op("pow", {centred}, {{"exponent", 2.0}}), -1);
    const TensorId norm = s.op("div", {centred, s.op("sqrt", {s.shift(variance, 1e-3)})});
    const TensorId y = s.op("add", {s.op("mul", {norm, s.weight({4})}), s.weight({4})});
    CHECK(kinds_once_fused(s.finish({y})) == (dim == -1 ? "layer_norm" : "mean sub rms_norm add"));
  }
}

TEST_CASE("an exported linear layer has its bias, its own weight and its activation") {
  Sketch s;
  const TensorId weight = s.transpose(s.weight({4, 4}), {1, 0});
  const TensorId product = s.op("linear", {s.input({2, 3, 4}), weight}, {{"transposed", true}});
  const TensorId y = s.op("add", {s.weight({4}), product});
  CHECK(kinds_once_fused(s.finish({s.op("mul", {y, s.op("sigmoid", {y})})})) == "linear silu");
}

TEST_CASE("exported attention takes in its operands' scales and its stacked transpose") {
  Sketch s;
  const Shape heads = {2, 3, 5, 4};
  const TensorId stacked = s.transpose(s.reshape(s.input(heads), {6, 5, 4}), {0, 2, 1});
  const TensorId key = s.scale(s.reshape(stacked, {2, 3, 4, 5}), 0.7);
  const TensorId scores = s.op("matmul", {s.scale(s.input(heads), 0.6), key});
  const TensorId y = s.op("matmul", {s.op("softmax", {scores}), s.input(heads)});
  CHECK(kinds_once_fused(s.finish({y})) == "attention");
}

// The simulator has no erf of its own, so only the structure is compared.
TEST_CASE("an exported gelu is known by its constants") {
  for (const double factor : {1 / std::numbers::sqrt2, 0.7}) {
    Sketch s;
    const TensorId x = s.input({2, 4});
    const TensorId erf =
        s.op("pointwise", {s.scale(x, factor)},
             {{"function", std::string("Erf")}, {"dtype", std::string("float32")}});
    const Graph graph = s.finish({s.scale(s.op("mul", {x, s.shift(erf, 1)}), 0.5)});
    CHECK(kinds_of(canonical_of_export(graph)) == (factor == 0.7 ? kinds_of(graph) : "gelu"));
  }
}

}  // namespace
}  // namespace shardplan
