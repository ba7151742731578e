#include "base/json.h"

#include <cfloat>
#include <string>
#include <vector>

#include "base/errors.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

JsonField field_holding(const std::string& value) {
  return JsonField::parse(R"({"mesh": {"size": )" + value + "}}").at("mesh").at("size");
}

TEST_CASE("JSON may have a byte-order mark, CRLF and comments") {
  const auto document = JsonField::parse("\xEF\xBB\xBF{\r\n  // why\r\n  \"a\": 1\r\n}\r\n");
  CHECK(document.at("a").integer(0, 9) == 1);
}

TEST_CASE("A syntax error gives its line and cause, and no raw bytes") {
  CHECK_THROWS_AS(JsonField::parse(""), BadInput);
  CHECK_THROWS_WITH(JsonField::parse("{\n\"a\": 1,\n}"),
                    "line 3 is not JSON in UTF-8: unexpected '}'; expected string literal");
  CHECK_THROWS_WITH(JsonField::parse("[\n\"caf\xE9\"]"),
                    "line 2 is not JSON in UTF-8: invalid string: ill-formed UTF-8 byte");
  CHECK_THROWS_WITH(JsonField::parse("[1e999]"), mentions("number out of range"));
  CHECK_THROWS_WITH(JsonField::parse("{} {}"), mentions("expected end of input"));
}

TEST_CASE("A key may recur in other objects but not in its own") {
  CHECK_NOTHROW(JsonField::parse(R"({"b": {"a": 1}, "a": [{"a": 2}, {"a": 3}]})"));
  CHECK_THROWS_WITH(JsonField::parse(R"({"a": 1, "b": {}, "a": 2})"),
                    R"(the key "a" is given twice)");
  CHECK_THROWS_WITH(JsonField::parse(R"({"b": [0, {"c": {"a": 1, "a": 2}}]})"),
                    R"(the key "a" is given twice in "b[1].c")");
}

TEST_CASE("Nesting is limited") {
  CHECK_NOTHROW(
      JsonField::parse(std::string(kMaxJsonDepth, '[') + std::string(kMaxJsonDepth, ']')));
  CHECK_THROWS_WITH(JsonField::parse(std::string(2'000'000, '[')), mentions("more than 64 deep"));
}

TEST_CASE("The number of values is limited") {
  std::string list(2 * kMaxJsonValues, ',');
  for (size_t place = 1; place < list.size(); place += 2) list[place] = '0';
  list.front() = '[';
  CHECK_THROWS_WITH(JsonField::parse(list + "]"), mentions("limit of 16777216 values"));
}

TEST_CASE("Parsing ends once it is cancelled") {
  std::stop_source source;  // NOLINT(misc-const-correctness): const only in libstdc++
  source.request_stop();
  CHECK_THROWS_AS(JsonField::parse("[1]", source.get_token()), Cancelled);
}

TEST_CASE("An integer is whole and within its range") {
  CHECK(field_holding("8.0").integer(1, 8) == 8);
  CHECK(field_holding("9007199254740993").integer(0, INT64_MAX) == 9007199254740993);
  const std::string value = GENERATE("0", "9", "1.5", "true", "\"many\"", "18446744073709551615");
  CHECK_THROWS_WITH(field_holding(value).integer(1, 8),
                    "mesh.size must be an integer from 1 to 8, not " + value);
}

TEST_CASE("An integer may take all 64 bits, and no more") {
  CHECK(field_holding("9223372036854775807").integer(INT64_MIN, INT64_MAX) == INT64_MAX);
  CHECK(field_holding("-9223372036854775808").integer(INT64_MIN, INT64_MAX) == INT64_MIN);
  const std::string value = GENERATE("9223372036854775808", "-9223372036854775809", "1e19", "0.5");
  CHECK_THROWS_WITH(field_holding(value).integer(INT64_MIN, INT64_MAX),
                    mentions("mesh.size must be an integer, not "));
}

TEST_CASE("Readers name the field and what it should hold") {
  CHECK(field_holding("0.5").number(0, 1) == 0.5);
  CHECK_THROWS_WITH(field_holding("80").number(0, 1), mentions("a number from 0 to 1, not 80"));
  CHECK_THROWS_WITH(field_holding("true").number(-DBL_MAX, DBL_MAX),
                    mentions("a number, not true"));
  CHECK_THROWS_WITH(field_holding("1").boolean(), mentions("true or false, not 1"));
  CHECK_THROWS_WITH(field_holding("{}").items(), mentions("a list, not an object"));
  CHECK_THROWS_WITH(field_holding("[\"a\", 2]").items()[1].text(), mentions("mesh.size[1] must"));
  CHECK_THROWS_WITH(JsonField::parse("[]").at("a"), "the JSON must be an object, not a list");
}

TEST_CASE("A null member counts as absent") {
  const JsonField size = field_holding(R"({"a": null})");
  CHECK_FALSE(size.find("a"));
  CHECK(size.is_null("a"));
  CHECK_FALSE(size.is_null("b"));
  CHECK_THROWS_WITH(size.at("a"), "mesh.size.a is missing");
}

TEST_CASE("Unknown keys get a suggestion, and remarks pass") {
  const std::vector<std::string> known = {"width", "depth"};
  CHECK_NOTHROW(field_holding(R"({"width": 1, "comment": "", "_why": ""})").expect_keys(known));
  CHECK_THROWS_WITH(field_holding(R"({"widht": 1})").expect_keys(known),
                    R"(unknown key "mesh.size.widht"; did you mean "width"?)");
}

TEST_CASE("A key that is like no absent one is extra, and the first few are named") {
  const std::vector<std::string> known = {"nodes", "devices_per_node"};
  const auto warnings_for = [&](const std::string& object) {
    const JsonField field = field_holding(object);
    field.expect_keys(known);
    std::vector<std::string> warnings;
    field.warn_of_extra_keys(warnings);
    return warnings;
  };
  CHECK(warnings_for(R"({"nodes": 1, "_why": ""})").empty());
  CHECK(warnings_for(R"({"nodes": 1, "notes": ""})") ==
        std::vector<std::string>{R"(unknown keys are ignored: "mesh.size.notes")"});
  CHECK_THAT(warnings_for(R"({"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1})").at(0),
             mentions(R"("mesh.size.e" and 2 more)"));
  CHECK_THROWS_WITH(warnings_for(R"({"notes": 1})"), mentions(R"(did you mean "nodes"?)"));
  CHECK_THROWS_WITH(warnings_for(R"({"devices_per_node": 1, "devicesPerNode": 2})"),
                    mentions(R"(did you mean "devices_per_node"?)"));
}

}  // namespace
}  // namespace shardplan
