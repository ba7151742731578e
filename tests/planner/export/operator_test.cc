#include <algorithm>
#include <utility>

#include "base/text.h"
#include "planner/export/operators/mindspore.h"
#include "planner/export/operators/operator_costs.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

struct Asked {
  SingleOperator single;
  OperatorSharding sharding;

  // "[2, 3]: [1, -1] [0] -> [1, 0]"; an operand without a tensor map has its layout.
  std::string maps() const {
    std::vector<int64_t> sizes;
    sizes.reserve(sharding.matrix.axes.size());
    for (const Axis& axis : sharding.matrix.axes) sizes.push_back(axis.size);
    return shape_text(sizes) + ":" + maps(sharding.inputs) + " ->" + maps(sharding.outputs);
  }

  std::string maps(const std::vector<ShardedOperand>& operands) const {
    std::string text;
    for (const ShardedOperand& operand : operands) {
      text += " ";
      text += operand.map ? shape_text(*operand.map) : to_text(operand.layout, sharding.matrix);
    }
    return text;
  }

  RankPart part(Rank rank) const { return part_of(single, sharding, rank); }
  ForwardReduction reduction() const {
    return sharding.reduction.value_or(ForwardReduction{.kind = StepKind::kSlice});
  }
  Ranks reduce_group(Rank rank) const {
    return group_along(sharding.matrix, rank, reduction().axes);
  }
};

Asked ask(const OperatorQuery& query, int64_t devices, const SplitCounts& strategy,
          const std::optional<Shape>& out_strategy = {}) {
  const SingleOperator single = single_operator(query);
  return {single, shard_operator(single, strategy, devices, out_strategy)};
}

OperatorQuery product_query() { return {"MatMul", {{12, 18}, {18, 10}}}; }

OperatorQuery gather_query(Attributes attributes = {}) {
  return {"Gather", {{30, 12}, {6, 10}}, std::move(attributes)};
}

TEST_CASE("a MatMul has the axes m, k and n, and then the repeats") {
  const Asked asked = ask(product_query(), 12, {{2, 3}, {3, 1}});
  CHECK(asked.maps() == "[2, 3, 1, 2]: [3, 2] [2, 1] -> [3, 1]");
  CHECK(asked.sharding.repeats == 2);
  CHECK(asked.sharding.loss_divisor == 6);
  CHECK(asked.reduction().kind == StepKind::kAllReduce);
  CHECK(asked.reduce_group(9) == Ranks{7, 9, 11});
  CHECK(asked.part(9).inputs[1].mirror_group == Ranks{2, 3, 8, 9});
  CHECK(asked.part(9).inputs[0].ranges == std::vector<Range>{{6, 12}, {6, 12}});
}

TEST_CASE("a MatMul's batch of 1 broadcasts, and a transpose swaps its map") {
  const OperatorQuery query = {
      "BatchMatMul", {{1, 6, 8, 4}, {1, 1, 10, 4}}, {{"transpose_b", true}}};
  CHECK(ask(query, 6, {{1, 3, 1, 1}, {1, 1, 2, 1}}).maps() ==
        "[1, 3, 1, 1, 2]: [-1, 3, 2, 1] [-1, -1, 0, 1] -> [4, 3, 2, 0]");
}

TEST_CASE("an out strategy makes the sum a reduce-scatter") {
  const Asked asked = ask(product_query(), 6, {{2, 3}, {3, 1}}, Shape{6, 1});
  CHECK(asked.maps() == "[2, 3, 1]: [2, 1] [1, 0] -> d0.d1,_");
  CHECK(asked.reduction().kind == StepKind::kReduceScatter);
  CHECK(asked.part(4).outputs[0].ranges[0] == Range{8, 10});
  CHECK(asked.sharding.loss_divisor == 1);
  CHECK_THROWS_WITH(ask(product_query(), 6, {{2, 3}, {3, 1}}, Shape{3, 1}),
                    mentions("give [2, 1] or [6, 1] or [2, 3]"));
}

TEST_CASE("a MatMul of two inputs tiled alike gathers a row and a column") {
  const Asked asked = ask(product_query(), 6, {{2, 3}, {2, 3}});
  CHECK(asked.maps() == "[2, 3]: [1, 0] [1, 0] -> [1, 0]");
  CHECK_FALSE(asked.sharding.reduction);
  CHECK(asked.part(4).inputs[0].gather_group == Ranks{3, 4, 5});
  CHECK(asked.part(4).inputs[1].gather_group == Ranks{1, 4});
  CHECK(asked.part(4).inputs[1].ranges == std::vector<Range>{{9, 18}, {4, 8}});
  CHECK(ask(product_query(), 3, {{3, 1}, {3, 1}}).maps() == "[3, 1]: [1, 0] [1, 0] -> [1, 0]");
  CHECK_THROWS_WITH(ask(product_query(), 12, {{2, 3}, {2, 3}}), mentions("share a factor"));
}

TEST_CASE("each of Gather's modes has its own matrix") {
  CHECK(ask(gather_query(), 6, {{1, 2}, {3, 1}}).maps() ==
        "[3, 1, 1, 2]: [1, 0] [3, 2] -> [3, 2, 0]");
  CHECK(ask(gather_query(), 30, {{5, 1}, {3, 2}}).maps() ==
        "[3, 2, 5]: [0, -1] [2, 1] -> [2, 1, -1]");
  const Asked by_batch = ask(gather_query(), 10, {{5, 1}, {2, 1}});
  CHECK(by_batch.maps() == "[2, 5]: [0, -1] [1, -1] -> [1, -1, -1]");
  CHECK(by_batch.part(8).index_offset == 18);

  const Asked scattered = ask(gather_query(), 6, {{3, 1}, {1, 1}});
  CHECK(scattered.maps() == "[2, 3, 1]: [1, 0] [-1, -1] -> [1, -1, 0]");
  CHECK(scattered.reduction().kind == StepKind::kReduceScatter);
  CHECK(scattered.reduce_group(4) == Ranks{3, 4, 5});
  CHECK(ask(gather_query(), 5, {{5, 1}, {1, 1}}).reduction().kind == StepKind::kAllReduce);

  const Asked by_column = ask(gather_query({{"axis", 1}}), 3, {{1, 3}, {1, 1}});
  CHECK(by_column.maps() == "[1, 3]: [1, 0] [-1, -1] -> [0, -1, -1]");
  CHECK(by_column.part(2).index_offset == 8);
}

TEST_CASE("a manual split gives each shard its rows and its offset") {
  const OperatorQuery query = gather_query({{"manual_split", Shape{3, 20, 7}}});
  const Asked asked = ask(query, 6, {{3, 2}, {1, 3}});
  CHECK(asked.maps() == "[3, 2]: [1, 0] [-1, 1] -> [-1, 1, 0]");
  CHECK_FALSE(asked.sharding.reduction);
  CHECK(asked.part(5).inputs[0].ranges == std::vector<Range>{{23, 30}, {6, 12}});
  CHECK(asked.part(5).index_offset == 23);
  const OperatorQuery with_offsets = gather_query({{"manual_split", Shape{10, 0, 20, 100}}});
  CHECK(ask(with_offsets, 2, {{2, 1}, {1, 2}}).part(1).index_offset == 100);
  CHECK_THROWS_WITH(ask(query, 6, {{2, 1}, {1, 2}}), mentions("has 3 counts"));
  CHECK_THROWS_WITH(single_operator(gather_query({{"manual_split", Shape{3, 4}}})),
                    mentions("add up to the table's 30 rows"));
}

TEST_CASE("a halo longer than a shard reaches past the nearest neighbour") {
  const OperatorQuery query = {
      "Conv2D", {{4, 3, 6, 9}, {8, 3, 7, 3}}, {{"pad_mode", std::string("same")}}};
  const Asked asked = ask(query, 6, {{1, 1, 3, 1}, {2, 1, 1, 1}});
  CHECK(asked.maps() == "[1, 1, 3, 1, 2]: [4, 3, 2, 1] [0, 3, -1, -1] -> [4, 0, 2, 1]");
  const std::vector<RankHalo> halos = asked.part(1).halos;
  REQUIRE(halos.size() == 2);
  CHECK(halos[0].line == Ranks{1, 3, 5});
  CHECK(halos[0].halo.receives == std::vector<HaloTransfer>{{1, {2, 4}}, {2, {4, 5}}});
  CHECK(halos[0].halo.pad_left == 3);
  CHECK(halos[1].halo == Halo{{0, 9}, {0, 9}, {0, 9}, 1, 1});
}

TEST_CASE("a convolution's groups can be split") {
  const OperatorQuery query = {"Conv2D", {{4, 12, 5, 5}, {6, 4, 1, 1}}, {{"group", 3}}};
  const Asked asked = ask(query, 3, {{1, 3, 1, 1}, {3, 1, 1, 1}});
  CHECK(asked.maps() == "[1, 3, 1, 1, 1, 1]: [5, 4, 2, 1] [4, 3, -1, -1] -> [5, 4, 2, 1]");
  CHECK_FALSE(asked.sharding.reduction);
  CHECK(ask(query, 6, {{1, 6, 1, 1}, {3, 2, 1, 1}}).reduce_group(3) == Ranks{2, 3});
  CHECK_THROWS_WITH(ask(query, 6, {{1, 2, 1, 1}, {1, 2, 1, 1}}), mentions("allows 1, 3, 6"));
}

TEST_CASE("a maximum is reduced, and a batch norm only combines statistics") {
  const Asked maximum = ask({"ReduceMax", {{6, 10}}, {{"axis", 1}}}, 6, {{2, 3}});
  CHECK(maximum.reduction().op == Reduction::kMax);
  CHECK(maximum.reduce_group(4) == Ranks{3, 4, 5});
  const Asked norm =
      ask({"BatchNorm", {{6, 4, 5}, {4}, {4}, {4}, {4}}}, 6, {{3, 2, 1}, {2}, {2}, {2}, {2}});
  CHECK(norm.maps() == "[3, 2, 1]: [2, 1, 0] [1] [1] [1] [1] -> [2, 1, 0]");
  CHECK_FALSE(norm.sharding.reduction);
  CHECK(norm.sharding.statistics.size() == 4);
}

TEST_CASE("the matrix of most operators is the strategy of their first input") {
  const auto maps = [](const OperatorQuery& query, const SplitCounts& strategy) {
    return ask(query, 6, strategy).maps();
  };
  CHECK(maps({"BiasAdd", {{6, 4, 5}, {4}}}, {{3, 2, 1}, {2}}) ==
        "[3, 2, 1]: [2, 1, 0] [1] -> [2, 1, 0]");
  CHECK(maps({"Mul", {{4}, {6, 4}}}, {{2}, {3, 2}}) == "[3, 2]: [0] [1, 0] -> [1, 0]");
  CHECK(maps({"LayerNorm", {{6, 4, 5}, {4, 5}, {4, 5}}}, {{6, 1, 1}, {1, 1}, {1, 1}}) ==
        "[6, 1, 1]: [2, 1, 0] [1, 0] [1, 0] -> [2, 1, 0]");
  CHECK(maps({"Split", {{4, 6}}, {{"output_num", 2}}}, {{1, 6}}) ==
        "[1, 6]: [1, 0] -> [1, 0] [1, 0]");
  CHECK(maps({"TopK", {{6, 9}}, {{"k", 2}}}, {{6, 1}}) == "[6, 1]: [1, 0] -> [1, -1] [1, -1]");
  CHECK(maps({"ReduceMean", {{6, 4}}}, {{3, 2}}) == "[3, 2]: [1, 0] -> []");
  CHECK(maps({"linear", {{6, 4}, {9, 4}}}, {{1, 2}, {3, 2}}) ==
        "[1, 2, 3]: [2, 1] [0, 1] -> [2, 0]");
  CHECK(ask({"Dropout", {{6, 4}}}, 6, {{3, 1}}).sharding.random_axes == AxisSet{0});
}

TEST_CASE("a refusal names the operator, the numbers and what would work") {
  const auto refused = [](const OperatorQuery& query, const SplitCounts& strategy,
                          const std::string& cause) {
    CHECK_THROWS_WITH(ask(query, 6, strategy), mentions(query.name) && mentions(cause));
  };
  refused(product_query(), {{1, 2}}, "one for each of the 2 inputs");
  refused(product_query(), {{1, 2}, {2}}, "each dimension of [18, 10]");
  refused(product_query(), {{1, 2}, {3, 1}}, "2 for dimension 1 of input 0 but 3 for dimension 0");
  refused(product_query(), {{2, 2}, {2, 1}}, "2 x 2 ways; that must divide the 6 devices");
  refused({"ReLU", {{3}}}, {{0}}, "allows 1, 2, 3");
  refused({"ReLU", {{3}}}, {{6}}, "whose length is 3");
  refused({"CumSum", {{6, 6}}, {{"axis", 1}}}, {{1, 2}}, "whole=b allows 1");
  refused({"LayerNorm", {{6, 4, 5}}, {{"begin_norm_axis", 1}}}, {{1, 2, 1}}, "whole=bc");
  refused({"Concat", {{6}, {6}}}, {{2}, {2}}, "scattered pieces");
  refused({"Matmul", {{6}}}, {}, "did you mean");
  refused({"Softmax", {{6}}, {{"axes", 0}}}, {}, R"(did you mean "axis")");
  refused({"MaxPool", {{1, 1, 6, 6}}, {{"stride", 0}}}, {}, "stride is [0, 0]");
}

TEST_CASE("the valid strategies are those that are not refused, the fastest first") {
  const OperatorQuery query =
      GENERATE(product_query(), gather_query({{"manual_split", Shape{3, 20, 7}}}),
               OperatorQuery{"Conv2D", {{2, 6, 4}, {4, 3, 2}}, {{"group", 2}}},
               OperatorQuery{"Concat", {{6, 4}, {6, 4}}}, OperatorQuery{"Softmax", {{5, 6}}});
  CAPTURE(query.name);
  const SingleOperator single = single_operator(query);
  std::vector<SplitCounts> all = {{}};
  for (const Shape& shape : query.shapes) {
    for (SplitCounts& strategy : all) strategy.emplace_back();
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      for (const SplitCounts& shorter : std::exchange(all, {})) {
        for (const int64_t parts : {1, 2, 3, 6}) all.emplace_back(shorter).back().push_back(parts);
      }
    }
  }
  std::erase_if(all, [&](const SplitCounts& strategy) {
    try {
      shard_operator(single, strategy, 6);
      return false;
    } catch (const BadInput&) {
      return true;
    }
  });
  const ValidStrategies valid = valid_strategies(single, 6, parse_cluster_preset("h100:1x6"));
  std::vector<SplitCounts> listed(valid.strategies.size());
  std::ranges::transform(valid.strategies, listed.begin(), &PricedStrategy::strategy);
  CHECK(all.size() > 1);
  CHECK(std::ranges::is_permutation(listed, all));
  CHECK(std::ranges::is_sorted(valid.strategies, {},
                               [](const PricedStrategy& priced) { return priced.cost.seconds(); }));
  CHECK_FALSE(valid.capped);
}

TEST_CASE("a search through too many strategies stops, and says so") {
  const SingleOperator single = single_operator({"ReLU", {Shape(10, 16)}});
  const ValidStrategies valid = valid_strategies(single, 4096, parse_cluster_preset("h100:512x8"));
  CHECK(valid.capped);
  CHECK(valid.strategies.size() == kMostStrategies);
  CHECK(valid.strategies.front().repeats == 1);
}

TEST_CASE("a cost counts the sums that a split needs, over the cluster's links") {
  const OperatorQuery query = {"MatMul", {{4096, 2048}, {2048, 1024}}};
  const auto cost = [&](const SplitCounts& strategy, std::string_view cluster) {
    const Asked asked = ask(query, 4, strategy);
    Cluster hardware = parse_cluster_preset(cluster);
    hardware.device.cores = 1;  // so that no part of the matmul leaves cores idle
    return operator_cost(asked.single, asked.sharding, hardware);
  };
  const OperatorCost repeated = cost({{1, 1}, {1, 1}}, "h100:1x4");
  const OperatorCost by_rows = cost({{4, 1}, {1, 1}}, "h100:1x4");
  const CollectivePrice price =
      price_by_links(parse_device_matrix("x=4"), parse_cluster_preset("h100:1x4"));
  CHECK(repeated.traffic_seconds == 0);
  CHECK(by_rows.traffic_seconds == price(StepKind::kAllReduce, {0}, 2048 * 1024 * 4));
  CHECK(by_rows.memory_bytes == 4 * 1024 * (2048 + 2048 + 1024));
  CHECK(by_rows.compute_seconds < repeated.compute_seconds / 3);
  CHECK(cost({{4, 1}, {1, 1}}, "h100:4x1").traffic_seconds > by_rows.traffic_seconds);
}

}  // namespace
}  // namespace shardplan
