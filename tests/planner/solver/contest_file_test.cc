#include "planner/solver/contest_file.h"

#include <limits>
#include <random>

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "planner/solver/gzip.h"
#include "tests/support/catch.h"

namespace shardplan::solver {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kSmallFile = R"({"problem": {
"nodes": {"intervals": [[0, 2], [1, 3]], "costs": [[5, 6], [7]], "usages": [[1, 2], [3]]},
"edges": {"nodes": [[0, 1], [1, 0], [0, 1]], "costs": [[8, 9], [10, 11], [8, 9] ]},
"usage_limit": 4}})";

std::string small_file_with(std::string_view old_text, std::string_view new_text) {
  std::string text(kSmallFile);
  return text.replace(text.find(old_text), old_text.size(), new_text);
}

// The file's "problem", by way of another library.
Json contest_json_of(const Problem& problem) {
  Json json = R"({"nodes": {"intervals": [], "costs": [], "usages": []},
                  "edges": {"nodes": [], "costs": []}})"_json;
  for (const Node& node : problem.nodes) {
    json["nodes"]["intervals"].push_back({node.live.begin, node.live.end});
    json["nodes"]["costs"].push_back(node.costs);
    json["nodes"]["usages"].push_back(node.usages);
  }
  for (const Edge& edge : problem.edges) {
    json["edges"]["nodes"].push_back({edge.from, edge.to});
    json["edges"]["costs"].push_back(problem.tables.at(edge.table));
  }
  if (problem.usage_limit) json["usage_limit"] = *problem.usage_limit;
  return json;
}

// Its shapes do not agree, which a file does not mind.
Problem problem_of_any_numbers(int nodes) {
  std::mt19937_64 random(nodes);
  const auto number = [&] { return static_cast<int64_t>(random()) >> (random() % 64); };
  const auto numbers = [&] {
    std::vector<int64_t> list(random() % 6);
    std::ranges::generate(list, number);
    return list;
  };
  Problem problem = {.tables = {{std::numeric_limits<int64_t>::max(), kForbidden}, numbers(), {}}};
  for (int node = 0; node < nodes; ++node) {
    problem.nodes.push_back({numbers(), numbers(), {number(), number()}});
    problem.edges.push_back({node, node / 2, static_cast<int>(random() % 3)});
  }
  if (nodes % 2 == 1) problem.usage_limit = number();
  return problem;
}

std::string complaint_about(std::string_view bytes, size_t most_bytes = kMostProblemBytes) {
  try {
    read_problem(bytes, {}, most_bytes);
  } catch (const BadInput& refusal) {
    return refusal.what();
  }
  return "";
}

TEST_CASE("a written problem is the contest's JSON, and reads back the same") {
  const Problem problem = problem_of_any_numbers(GENERATE(0, 1, 2, 5001));
  const std::string text = write_problem(problem);
  Json file = Json::parse(text);
  CHECK(file["format_version"] == 1);
  CHECK(file["problem"].erase("name") == 1);
  CHECK(file["problem"] == contest_json_of(problem));
  CHECK(contest_json_of(read_problem(text)) == file["problem"]);
  CHECK(contest_json_of(read_problem(gzip(text))) == file["problem"]);
}

TEST_CASE("edges with the same table share it") {
  const Problem problem = read_problem(kSmallFile);
  CHECK(problem.tables == std::vector<std::vector<Cost>>{{8, 9}, {10, 11}});
  CHECK(problem.edges.at(2).table == 0);
}

TEST_CASE("a problem reads the same however it is spelled") {
  const Json file = Json::parse(kSmallFile);
  std::string windows;
  for (const char letter : file.dump(2)) windows += letter == '\n' ? "\r\n" : std::string{letter};
  const std::vector<std::string> spellings = {
      file.dump(),  // with its keys in another order
      "\xef\xbb\xbf" + windows + "\r\n",
      gzip(kSmallFile.substr(0, 50)) + gzip(kSmallFile.substr(50)),
      small_file_with(R"("costs")", R"("x": {"costs": [1.5, "]}", null]}, "c\u006fsts")")};
  for (const std::string& text : spellings) {
    CAPTURE(text);
    CHECK(contest_json_of(read_problem(text)) == file["problem"]);
  }
  CHECK_FALSE(read_problem(small_file_with("4}", "null}")).usage_limit.has_value());
}

TEST_CASE("a fault in a problem file is refused with its place") {
  const auto [old_text, new_text, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"11", "1.5",
       R"(line 3, column 69: problem.edges.costs[1][1] must be a 64-bit integer, not "1.5")"},
      {"11", "9223372036854775808", "problem.edges.costs[1][1] must be a 64-bit integer"},
      {"11", R"("11")", "problem.edges.costs[1][1] must be"},
      {"11", "11,", "problem.edges.costs[1][2] must be"},
      {"11", "[11]", "problem.edges.costs[1][1] must be"},
      {"[10, 11]", "10", R"(problem.edges.costs[1] must be a list, not "10")"},
      {"[5, 6]", "[5 6]", "line 2, column 55: problem.nodes.costs[0][1] is not valid JSON"},
      {R"("nodes": {)", R"("nodes" {)", "line 2"},
      {"4}", "true}", "line 4, column 16: problem.usage_limit must be"},
      {"[1, 3]", "[1, 3, 5]", "problem.nodes.intervals[1] must have 2 numbers, not 3"},
      {"[1, 0]", "[1, 4294967296]", "problem.edges.nodes[1] joins node 4294967296"},
      {", [1, 3]", "", "problem.nodes.intervals has 1 entries but problem.nodes.costs has 2"},
      {", [3]", "", "problem.nodes.usages has 1 entries"},
      {"[10, 11], ", "", "problem.edges.nodes has 3 entries but problem.edges.costs has 2"},
      {"usages", "usage", R"(problem.nodes lacks the key "usages")"},
      {"edges", "edge", R"(problem lacks the key "edges")"},
      {"problem", "plan", R"(the file lacks the key "problem")"},
      {"4}", R"(4, "usage_limit": 5})", R"(problem has the key "usage_limit" twice)"},
      {"{", R"({"format_version": 2, )", "format_version 2 needs a newer"},
      {"{", "[{", "must be a JSON object"},
      {"4}}", "4}} {}", "line 4, column 20: the file has text after"},
      {"problem", "\xff", "UTF-8"},
  }));
  CHECK_THAT(complaint_about(small_file_with(old_text, new_text)), mentions(cause));
}

TEST_CASE("a problem file that is cut anywhere is refused as cut") {
  CHECK_THAT(complaint_about(""), mentions("empty"));
  for (const std::string& whole : {std::string(kSmallFile), gzip(kSmallFile)}) {
    for (size_t size = 2; size < whole.size(); ++size) {
      CAPTURE(whole, size);
      CHECK_THAT(complaint_about(whole.substr(0, size)), mentions("cut short"));
    }
  }
}

TEST_CASE("damaged gzip is refused") {
  std::string bytes = gzip(kSmallFile);
  bytes[bytes.size() - 5] ^= 1;  // in the checksum
  CHECK_THAT(complaint_about(bytes), mentions("damaged at or before byte"));
}

TEST_CASE("a problem past the limit is refused, whatever size its gzip states") {
  const std::string text = std::string(kSmallFile) + std::string(1 << 20, ' ');
  for (const std::string& bytes : {text, gzip(text), gzip(text) + gzip("")}) {
    CHECK(complaint_about(bytes, text.size()).empty());
    CHECK_THAT(complaint_about(bytes, text.size() - 1), mentions("past the limit of 1.0 MiB"));
  }
}

TEST_CASE("a gzip of nothing but runs is refused well before it reaches the limit") {
  const std::string runs = gzip(std::string(16 << 20, ' ')) + gzip("");
  CHECK_THAT(complaint_about(runs, 4 << 20), mentions("on course to expand past the limit"));
}

TEST_CASE("reading a problem stops when asked") {
  const std::stop_source source;
  source.request_stop();
  CHECK_THROWS_AS(read_problem(kSmallFile, source.get_token()), Cancelled);
  CHECK_THROWS_AS(gunzip(gzip(kSmallFile), {}, kMostProblemBytes, source.get_token()), Cancelled);
}

}  // namespace
}  // namespace shardplan::solver
