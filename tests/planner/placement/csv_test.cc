#include "planner/placement/csv.h"

#include <tuple>

#include "tests/support/catch.h"

namespace shardplan {
namespace {

using NamedRow = std::tuple<std::string, int64_t, double>;

std::vector<NamedRow> rows_in(const std::string& text,
                              std::vector<std::string>* warnings = nullptr) {
  std::vector<NamedRow> rows;
  const auto said = read_csv(
      text, {.required = {"name", "rows"}, .optional = {"pooling_factor"}}, [&](const CsvRow& row) {
        rows.emplace_back(row.text("name"), row.integer("rows", 1, 1'000'000'000),
                          row.has("pooling_factor") ? row.number("pooling_factor", 0, 1e6) : 1);
      });
  if (warnings != nullptr) *warnings = said;
  return rows;
}

TEST_CASE("a table reads the same however a spreadsheet saved it") {
  const std::string text =
      GENERATE("name,rows,pooling_factor\na,1460000,2.5\nb c,7,24.003\n",
               "name,rows,pooling_factor\ra,1460000,2.5\rb c,7,24.003",
               "\xEF\xBB\xBFName , ROWS,Pooling Factor\r\n\r\n\"a\", 1460000.0 ,2.5\r\n,,\r\nb "
               "c,7,24.003,\r\n",
               "Our \"tables\", v2\n\nrows;name;pooling_factor\n1.460.000;a;2,5\n7;b c;24,003\n",
               "name\trows\tpooling_factor\na\t1\u00A0460\u00A0000\t2.5\nb c\t7\t24.003\n",
               ",name,rows,pooling_factor\n0,a,\"1,460,000\",2.5\n1,b c,7,24.003\n");
  CHECK(rows_in(text) == std::vector<NamedRow>{{"a", 1460000, 2.5}, {"b c", 7, 24.003}});
}

TEST_CASE("other columns are named in a warning") {
  std::vector<std::string> warnings;
  CHECK(rows_in("name,owner,rows\na,\"two\nlines\",3\n", &warnings).size() == 1);
  CHECK(warnings == std::vector<std::string>{"these columns are ignored: \"owner\""});
}

TEST_CASE("a bad table is refused with its line and its cause") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"", "there is no header; it needs the columns name, rows"},
      {"title\nname,row\n", "line 2: the header has no column rows"},
      {"name,rows,Rows\n", "the column rows twice"},
      {"name,rows,poling_factor\n", "did you mean pooling_factor?"},
      {"name,note,rows\r\n\r\na,\"x\ny\",1\r\nb,,many\r\n", "line 5: rows must be a whole number"},
      {"name,rows\na\n", "line 2: rows is missing"},
      {"name,rows\na,1,460\n", "line 2: it has 3 cells"},
      {"name,rows\na,1.04858E+06\n", "written out"},
      {"name,rows\na,2.5\n", "whole number"},
      {"name,rows\n\"a,1\nb,2\n", "line 2: a quote is not closed"},
      {"name,rows\n\xFF,1\n", "not UTF-8"},
      {"name;rows;pooling_factor\na;1;1,500\n", "could be 1500 or 1.5"},
      {"name,rows,pooling_factor\na,1,nan\n", "must be a number"},
  }));
  CHECK_THROWS_WITH(rows_in(text), mentions(cause));
}

TEST_CASE("a written cell reads back") {
  const std::string name = GENERATE("plain", "a\u200Db", "a,b", "say \"hi\"");
  CHECK(std::get<0>(rows_in("name,rows\n" + csv_cell(name) + ",1\n").at(0)) == name);
}

}  // namespace
}  // namespace shardplan
