#include "planner/placement/graphs/graph_file.h"

#include <algorithm>

#include "tests/support/catch.h"

namespace shardplan::graphs {
namespace {

using IdPairs = std::vector<std::pair<VertexId, VertexId>>;

Digraph graph_in(const std::string& text, const std::string& name = "-",
                 Direction direction = Direction::kAsGiven) {
  return make_digraph(read_graph_file(name, text).edges, direction);
}

IdPairs pairs_of(const Digraph& graph) {
  IdPairs pairs;
  for (int target = 0; target < graph.vertex_count(); ++target) {
    for (const int source : graph.sources[target]) {
      pairs.emplace_back(graph.ids[source], graph.ids[target]);
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

TEST_CASE("an edge list reads the same however it was saved") {
  const std::string text = GENERATE(
      "30 7\n7 7\n30 7\n", "# Nodes: 2, edges: 3\r\n30\t7\r\n\r\n% more\r\n7\t\t7\t\r\n30 7",
      "30,7\r7, 7\r30,\t7,\r,,\r", "\xEF\xBB\xBF\"30\";\"7\"\n7;7\n30.0;7\n",
      "one two\n  30   7 # twice\n7 7\n30 7\n", "30\t7\t0,5\n7\t7\t1\n30\t7\t-2\n",
      "Our roads, 2024\n\nWeight;Target;Source\n1,5;7;30\n;7;7\n\"a;b\";7;30\n",
      ",src,dst\n0,30,7\n1,7,7\n2,30,7\n", "\tfrom\tto\n0\t30\t7\n1\t7\t7\n2\t30\t7\n",
      "30 7 {'weight': 1, 'a': 2}\n7 7 {}\n30 7 {}\n", "30|7\n7|7\n30|7\n");
  CAPTURE(text);
  CHECK(pairs_of(graph_in(text)) == IdPairs{{7, 7}, {30, 7}, {30, 7}});
}

TEST_CASE("ids have 64 bits and any gaps") {
  CHECK(graph_in("18446744073709551615 0\n4294967296 2048\n").ids ==
        std::vector<VertexId>{0, 2048, 4294967296, UINT64_MAX});
}

TEST_CASE("an edge list may be reversed or undirected") {
  CHECK(pairs_of(graph_in("5 2\n3 3\n", "-", Direction::kReversed)) == IdPairs{{2, 5}, {3, 3}});
  CHECK(pairs_of(graph_in("5 2\n3 3\n", "-", Direction::kUndirected)) ==
        IdPairs{{2, 5}, {3, 3}, {5, 2}});
}

TEST_CASE("a METIS file is told by its name or its content, and keeps isolated vertices") {
  const std::string text =
      GENERATE("5 2\n3\n\n1 4\n3\n\n", "5 2\n3\n\n4 1\n3\n",
               "% a path\r\n5 2 0\r\n3\r\n \r\n%\r\n1 4\r\n3\r\n\r\n\r\n",
               "5 2 1\n3 9\n\n1 9 4 2\n3 2\n\n", "5 2 010 2\n1 1 3\n0 1\n1 1 1 4\n1 1 3\n7 7\n",
               "5 2 111\n1 1 3 9\n1 1\n1 1 1 9 4 2\n1 1 3 2\n1 1\n");
  CAPTURE(text);
  const Digraph graph = graph_in(text, GENERATE("-", "path.txt", "PATH.Graph.gz"));
  CHECK(graph.ids == std::vector<VertexId>{1, 2, 3, 4, 5});
  CHECK(pairs_of(graph) == IdPairs{{1, 3}, {3, 1}, {3, 4}, {4, 3}});
}

TEST_CASE("where both formats fit, the name or the flag settles it") {
  const std::string triangle = "3 3\n2 3\n1 3\n1 2\n";
  CHECK(read_graph_file("-", triangle).format == Format::kMetis);
  CHECK(read_graph_file("a.edges", triangle).format == Format::kEdges);
  CHECK(read_graph_file("a.graph", triangle, Format::kEdges).edges.sources.size() == 4);
  CHECK(read_graph_file("a.csv", triangle, Format::kMetis).edges.sources.size() == 6);
  CHECK(read_graph_file("-", "1 2\n3 4 0.5\n", Format::kEdges).edges.sources.size() == 2);
}

TEST_CASE("one edge into vertex 0 is not taken for a METIS graph without edges") {
  CHECK(pairs_of(graph_in("1 0\n", "-")) == IdPairs{{1, 0}});
  CHECK(pairs_of(graph_in("2 0\n\n", "a.txt")) == IdPairs{{2, 0}});
  CHECK(read_graph_file("a.graph", "2 0\n\n\n").format == Format::kMetis);
}

TEST_CASE("ignored weights get a warning") {
  CHECK(read_graph_file("-", "9 2\n").warnings.empty());
  CHECK_THAT(read_graph_file("-", "9 2 0.5\n").warnings.at(0), mentions("columns are ignored"));
  CHECK_THAT(read_graph_file("-", "2 1 1\n2 5\n1 5\n").warnings.at(0), mentions("weights"));
}

TEST_CASE("a bad graph file is refused with its line and its cause") {
  const auto [name, text, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"-", "# nothing\n", "no edges"},
      {"-", "# c\r\n1 2\r\n\r\n3\r\n", "line 4: the target is missing"},
      {"-", "1 x\n1 2\n", "line 1: the target must be a whole number"},
      {"-", "x 1\n1 2\n", "line 1: the source must"},
      {"-", "from to\n1 2\nx y\n", "line 3: the source must"},
      {"-", "ann bob\nbob eve\n", "line 2: the source must"},
      {"-", "1 2\n-3 4\n", "line 2: the source must"},
      {"-", "1 2\n3 4.5\n", "line 2: the target must"},
      {"-", "1 18446744073709551616\n", "line 1: the target must"},
      {"-", "1 2\n#REF! 4\n", "line 2: the source must"},
      {"-", "1,,3\n", "line 1: the target is missing"},
      {"-", "1,234;5\n", "line 1: the source must"},
      {"-", ",a,b\n0,1,2\n", "line 1: the first column has no name"},
      {"-", "4 4\n2 3\n1 3 4\n1 2\n", "line 3: it has 3 cells"},
      {"-", std::string("1\0 \0", 4), "UTF-8"},
      {"-", "%%MatrixMarket matrix\n2 2 1\n1 2 1\n", "Matrix Market"},
      {"a.graph", "3\n", "line 1: a METIS file begins"},
      {"a.graph", "2 1 2\n", "line 1: fmt must be"},
      {"a.graph", "999999999999 1\n", "from 1 to 100000000"},
      {"a.graph", "2 1\n2\n0\n", "line 3: a neighbour must be a whole number from 1 to 2"},
      {"a.graph", "2 1 1\n2 1\n1\n", "line 3: fmt asks for"},
      {"a.graph", "3 1\n2\n%\n3\n\n", "line 2: vertex 1 lists 2, which does not list it"},
      {"a.graph", "2 1\n2\n1\n1\n", "line 4: the header counts only 2 vertices"},
      {"a.graph", "90000000 1\n2\n1\n", "but 2 lines follow"},
      {"a.graph", "%\n2 2\n2\n1\n", "line 2: the header counts 2 edges"},
  }));
  CHECK_THROWS_WITH(graph_in(text, name), mentions(cause));
}

}  // namespace
}  // namespace shardplan::graphs
