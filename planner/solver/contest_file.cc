#include "planner/solver/contest_file.h"

#include <array>
#include <functional>
#include <iterator>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "base/format_version.h"
#include "planner/solver/contest_json.h"

namespace shardplan::solver {
namespace {

// The contest's files have none, and are version 1.
constexpr int64_t kProblemFormatVersion = 1;

using Numbers = std::vector<int64_t>;

void require_same_length(std::string_view path, size_t length, std::string_view other_path,
                         size_t other_length) {
  if (length == other_length) return;
  refuse("{} has {} entries but {} has {}; they must have as many", path, length, other_path,
         other_length);
}

class ContestReader {
 public:
  ContestReader(std::string_view bytes, size_t most_bytes, const std::stop_token& stop)
      : json_(bytes, most_bytes, stop) {}

  Problem read() && {
    json_.document({{"problem", [&] { read_body(); }},
                    {"format_version", [&] { check_version(); }, /*required=*/false}});
    return std::move(problem_);
  }

 private:
  void check_version() { check_format_version(json_.integer(), kProblemFormatVersion); }

  void read_body() {
    const auto read_limit = [&] {
      if (!json_.is_null()) problem_.usage_limit = json_.integer();
    };
    json_.object({{"nodes", [&] { read_nodes(); }},
                  {"edges", [&] { read_edges(); }},
                  {"usage_limit", read_limit, /*required=*/false}});
  }

  void read_nodes() {
    std::vector<Interval> intervals;
    std::vector<Numbers> costs;
    std::vector<Numbers> usages;
    const auto read_interval = [&] {
      const auto [begin, end] = read_pair();
      intervals.push_back({begin, end});
    };
    json_.object({{"intervals", [&] { json_.list(read_interval); }},
                  {"costs", [&] { json_.list([&] { costs.push_back(json_.integers()); }); }},
                  {"usages", [&] { json_.list([&] { usages.push_back(json_.integers()); }); }}});
    require_same_length("problem.nodes.intervals", intervals.size(), "problem.nodes.costs",
                        costs.size());
    require_same_length("problem.nodes.usages", usages.size(), "problem.nodes.costs", costs.size());
    problem_.nodes.reserve(costs.size());
    for (size_t node = 0; node < costs.size(); ++node) {
      problem_.nodes.push_back({std::move(costs[node]), std::move(usages[node]), intervals[node]});
    }
  }

  void read_edges() {
    std::vector<int> tables;
    json_.object({{"nodes", [&] { json_.list([&] { problem_.edges.push_back(read_ends()); }); }},
                  {"costs", [&] { json_.list([&] { tables.push_back(read_table()); }); }}});
    require_same_length("problem.edges.nodes", problem_.edges.size(), "problem.edges.costs",
                        tables.size());
    for (size_t edge = 0; edge < tables.size(); ++edge) problem_.edges[edge].table = tables[edge];
  }

  std::pair<int64_t, int64_t> read_pair() {
    const Numbers& numbers = json_.integers();
    if (numbers.size() != 2) refuse("{} must have 2 numbers, not {}", json_.path(), numbers.size());
    return {numbers[0], numbers[1]};
  }

  Edge read_ends() {
    const auto [from, to] = read_pair();
    for (const int64_t node : {from, to}) {
      if (!std::in_range<int>(node))
        refuse("{} joins node {}, which is missing", json_.path(), node);
    }
    return {.from = static_cast<int>(from), .to = static_cast<int>(to)};
  }

  // Nearly all of a file is tables, and layers repeat theirs, so few are parsed.
  int read_table() {
    const auto [known, is_new] =
        table_of_text_.try_emplace(json_.list_text(), count(problem_.tables));
    if (is_new) problem_.tables.push_back(json_.integers());
    return known->second;
  }

  ContestJson json_;
  Problem problem_;
  std::unordered_map<std::string_view, int> table_of_text_;
};

// `"key": [` and then a line for each item.
template <typename Item, typename NumbersOf>
void write_lists(std::string& text, std::string_view key, const std::vector<Item>& items,
                 NumbersOf numbers_of) {
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "\"{}\": [", key);
  for (const Item& item : items) {
    fmt::format_to(out, "{}\n[{}]", &item == items.data() ? "" : ",",
                   fmt::join(std::invoke(numbers_of, item), ","));
  }
  text += "\n]";
}

}  // namespace

Problem read_problem(std::string_view bytes, const std::stop_token& stop, size_t most_bytes) {
  return ContestReader(bytes, most_bytes, stop).read();
}

std::string write_problem(const Problem& problem) {
  // The contest's reader wants a name.
  std::string text = fmt::format(
      "{{\"format_version\": {}, \"problem\": {{\"name\": \"shardplan\",\n", kProblemFormatVersion);
  if (problem.usage_limit) text += fmt::format("\"usage_limit\": {},\n", *problem.usage_limit);
  text += "\"nodes\": {";
  write_lists(text, "intervals", problem.nodes,
              [](const Node& node) { return std::array{node.live.begin, node.live.end}; });
  text += ", ";
  write_lists(text, "costs", problem.nodes, &Node::costs);
  text += ", ";
  write_lists(text, "usages", problem.nodes, &Node::usages);
  text += "},\n\"edges\": {";
  write_lists(text, "nodes", problem.edges,
              [](const Edge& edge) { return std::array{edge.from, edge.to}; });
  text += ", ";
  write_lists(text, "costs", problem.edges,
              [&](const Edge& edge) -> const Numbers& { return problem.tables.at(edge.table); });
  return std::move(text) + "}}}\n";
}

}  // namespace shardplan::solver
