// shardplan operator.
#include <limits>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/printable.h"
#include "base/text.h"
#include "base/within.h"
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "clients/cli/request_parts.h"
#include "clients/cli/table.h"
#include "server/json_messages.h"
#include "server/wire.h"

namespace shardplan::cli {
namespace {

using Json = nlohmann::json;
using Lists = google::protobuf::RepeatedPtrField<v1::PerDimension>;

// "[[2,4],[4,1]]"
Lists parse_lists(std::string_view flag, const std::string& text) {
  return within(flag, [&] {
    using Limits = std::numeric_limits<int64_t>;
    Lists lists;
    for (const JsonField& list : JsonField::parse(text).items()) {
      v1::PerDimension& added = *lists.Add();
      for (const JsonField& item : list.items()) {
        added.add_values(item.integer(Limits::min(), Limits::max()));
      }
    }
    if (lists.empty()) refuse("give a list for each tensor, as in [[2,4],[4,1]]");
    return lists;
  });
}

// [[1, 1], [0, 2]] becomes [1, 1, 0, 2].
void flatten_pairs(Json& value) {
  const auto is_pair = [](const Json& item) { return item.is_array() && item.size() == 2; };
  if (!value.is_array() || !std::ranges::all_of(value, is_pair)) return;
  Json flat = Json::array();
  for (const Json& pair : value) flat.insert(flat.end(), pair.begin(), pair.end());
  value = flat;
}

void add_attributes(const std::string& text, v1::OperatorRequest& request) {
  Json plain = parse_json(text);
  if (!plain.is_object()) refuse(R"(give an object, as in {{"axis": 0}})");
  for (Json& value : plain) flatten_pairs(value);
  for (const Json& typed : typed_attributes(plain)) {
    read_message(JsonField::parse(typed.dump()), *request.add_attributes());
  }
}

v1::OperatorRequest operator_request(const OperatorOptions& options) {
  v1::OperatorRequest request;
  request.set_kind(printable(options.name));
  if (options.shapes) *request.mutable_shapes() = parse_lists("--shapes", *options.shapes);
  if (const auto& text = options.attributes) {
    within("--attrs", std::bind_front(add_attributes, *text, std::ref(request)));
  }
  if (options.precision) request.set_precision(printable(*options.precision));
  request.set_devices(options.devices.value_or(0));
  if (options.strategy) *request.mutable_strategy() = parse_lists("--strategy", *options.strategy);
  if (options.out_strategy) {
    const Lists lists = parse_lists("--out-strategy", *options.out_strategy);
    if (lists.size() > 1) refuse("--out-strategy: give one list, as in [[8,1]]");
    *request.mutable_out_strategy() = lists[0];
  }
  request.set_rank(options.rank.value_or(0));
  if (options.cluster) *request.mutable_cluster() = cluster_source(*options.cluster);
  request.set_limit(options.limit.value_or(0));
  return request;
}

template <typename Operands>
void add_operand_rows(std::string_view noun, const Operands& operands, Table& table) {
  for (int index = 0; index < operands.size(); ++index) {
    const v1::OperandSlice& operand = operands[index];
    const bool has_map = operand.tensor_map_size() == operand.shape_size();
    table.push_back({fmt::format("{} {}", noun, index), bracketed(operand.shape()),
                     operand.layout(), has_map ? bracketed(operand.tensor_map()) : "none",
                     bracketed(operand.slice_shape()), listed(operand.mirror_group())});
  }
}

// "2 from rank 1, 1 from rank 3"
template <typename Transfers>
std::string transfers_text(const Transfers& transfers, std::string_view direction) {
  std::vector<std::string> parts;
  for (const v1::HaloTransfer& transfer : transfers) {
    parts.push_back(fmt::format("{} {} rank {}", transfer.range().end() - transfer.range().begin(),
                                direction, transfer.rank()));
  }
  return listed(parts);
}

Table traffic_rows(const v1::OperatorResponse& response) {
  Table table;
  for (int input = 0; input < response.inputs_size(); ++input) {
    const auto& ranks = response.inputs(input).gather_group();
    if (ranks.empty()) continue;
    table.push_back({fmt::format("input {}", input), "all-gather over " + listed(ranks)});
  }
  for (const v1::Halo& halo : response.halos()) {
    table.push_back({fmt::format("dimension {}", halo.dim()),
                     fmt::format("position {}, padded by {} and {}", halo.position(),
                                 halo.pad_left(), halo.pad_right())});
    if (!halo.receives().empty())
      table.push_back({"", "receives " + transfers_text(halo.receives(), "from")});
    if (!halo.sends().empty()) table.push_back({"", "sends " + transfers_text(halo.sends(), "to")});
  }
  for (const v1::StatisticGroup& statistic : response.statistics()) {
    table.push_back({statistic.exchange().statistic(),
                     fmt::format("{} all-reduce over {}", word_for(statistic.exchange().in_pass()),
                                 listed(statistic.ranks()))});
  }
  const v1::ForwardReduction& reduction = response.reduction();
  table.push_back(
      {"reduction", response.has_reduction()
                        ? fmt::format("{} ({}) over {}", word_for(reduction.kind()),
                                      word_for(reduction.op()), listed(reduction.ranks()))
                        : "none"});
  return table;
}

std::string strategy_report(const v1::OperatorResponse& response, int32_t rank) {
  const Table head = {{"rule", response.rule()},
                      {"device matrix", bracketed(response.device_matrix())},
                      {"repeats", std::to_string(response.repeated_calculation())},
                      {"rank", std::to_string(rank)}};
  Table operands = {{"", "shape", "layout", "tensor map", "slice", "mirror group"}};
  add_operand_rows("input", response.inputs(), operands);
  add_operand_rows("output", response.outputs(), operands);
  Table tail = traffic_rows(response);
  if (response.index_offset() != 0) {
    tail.push_back({"index offset", std::to_string(response.index_offset())});
  }
  if (!response.random_axes().empty()) {
    tail.push_back({"random streams", "differ along " + listed(response.random_axes())});
  }
  const v1::OperatorCost& cost = response.cost();
  tail.push_back({"loss divisor", std::to_string(response.loss_divisor())});
  tail.push_back(
      {"predicted",
       fmt::format("compute {}, traffic {}, memory {}", seconds_text(cost.compute_seconds()),
                   seconds_text(cost.traffic_seconds()), bytes_text(cost.memory_bytes()))});
  return table_text(head) + "\n" + table_text(operands, kFlush) + "\n" + table_text(tail, kFlush);
}

std::string candidates_report(const v1::OperatorResponse& response) {
  Table table = {{"strategy", "device matrix", "repeats", "compute", "traffic", "memory"}};
  for (const v1::Candidate& candidate : response.candidates()) {
    const auto lists = to_vector(candidate.strategy(), [](const v1::PerDimension& counts) {
      return fmt::format("[{}]", fmt::join(counts.values(), ","));
    });
    const v1::OperatorCost& cost = candidate.cost();
    table.push_back(
        {fmt::format("[{}]", fmt::join(lists, ",")), bracketed(candidate.device_matrix()),
         std::to_string(candidate.repeated_calculation()), seconds_text(cost.compute_seconds()),
         seconds_text(cost.traffic_seconds()), bytes_text(cost.memory_bytes())});
  }
  return fmt::format("rule  {}\n\n{}\n{} of {}{}, by predicted time forward and backward\n",
                     response.rule(), table_text(table), response.candidates_size(),
                     response.capped() ? "the first " : "",
                     counted(response.candidate_count(), "valid strategy", "valid strategies"));
}

}  // namespace

void run_operator(const CommonOptions& common, const OperatorOptions& options) {
  const v1::OperatorRequest request = operator_request(options);
  const v1::OperatorResponse response = Client(common.server).split_operator(request);
  print_warnings(response.warnings());
  if (common.json) {
    print(to_json(response));
  } else {
    print(options.strategy ? strategy_report(response, request.rank())
                           : candidates_report(response));
  }
}

}  // namespace shardplan::cli
