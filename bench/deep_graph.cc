#include "bench/deep_graph.h"

#include <string>

#include <fmt/core.h>

namespace shardplan::bench {

void write_deep_graph(std::ostream& out, int operators, bool repeat) {
  const int blocks = operators / 5;
  out << R"({"format_version": 1, "tensors": [
{"name": "layers.0.x", "kind": "input", "shape": [64, 128, 256]})";
  for (int block = 0; block < blocks; ++block) {
    out << fmt::format(R"(,
{{"name": "layers.{0}.norm.w", "kind": "parameter", "shape": [256]}},
{{"name": "layers.{0}.up.w", "kind": "parameter", "shape": [{1}, 256]}},
{{"name": "layers.{0}.down.w", "kind": "parameter", "shape": [256, {1}]}})",
                       block, repeat ? 512 : 256 + (16 * (block % 31)));
  }
  out << R"(], "operators": [)";
  for (int block = 0; block < blocks; ++block) {
    out << fmt::format(R"(
{{"name": "{0}.norm", "kind": "rms_norm", "inputs": ["{0}.x", "{0}.norm.w"],
  "attributes": {{"epsilon": {1}e-10}}}},
{{"name": "{0}.up", "kind": "linear", "inputs": ["{0}.norm", "{0}.up.w"]}},
{{"name": "{0}.act", "kind": "gelu", "inputs": ["{0}.up"]}},
{{"name": "{0}.down", "kind": "linear", "inputs": ["{0}.act", "{0}.down.w"]}},
{{"name": "{0}.add", "kind": "add", "inputs": ["{0}.x", "{0}.down"], "outputs": ["layers.{2}.x"]}},)",
                       fmt::format("layers.{}", block), 100'000 + (repeat ? 0 : block), block + 1);
  }
  out << fmt::format(R"({{"name": "loss", "kind": "mean", "inputs": ["layers.{}.x"]}}]}})", blocks);
}

}  // namespace shardplan::bench
