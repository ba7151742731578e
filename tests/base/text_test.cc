#include "base/text.h"

#include "tests/support/catch.h"

namespace shardplan {
namespace {

TEST_CASE("Splitting trims pieces and keeps empty ones") {
  CHECK(split_text(" a, b ,,c", ',') == std::vector<std::string_view>{"a", "b", "", "c"});
  CHECK(split_text(" \t", ',').empty());
}

TEST_CASE("An integer is the whole text") {
  CHECK(parse_integer("-12") == -12);
  CHECK_FALSE(parse_integer(GENERATE("", "12x", "1.0", "9223372036854775808")));
}

TEST_CASE("Sizes of memory have binary units, in any case") {
  CHECK(parse_bytes("1000000") == 1'000'000);
  CHECK(parse_bytes("70GiB") == int64_t{70} << 30);
  CHECK(parse_bytes(" 80 gb ") == int64_t{80} << 30);
  CHECK(parse_bytes("80Gi") == int64_t{80} << 30);
  CHECK(parse_bytes("1.5KIB") == 1536);
  CHECK_FALSE(parse_bytes(GENERATE("", "GiB", "-1", "80G", "1,5GB", "nan", "inf", "1e9TiB")));
  CHECK(bytes_text(1023) == "1023 B");
  CHECK(bytes_text(3 << 19) == "1.5 MiB");
}

TEST_CASE("A glob matches the whole name") {
  CHECK(matches_glob("*.q_proj.*", "layers.0.q_proj.weight"));
  CHECK_FALSE(matches_glob("q_proj", "layers.0.q_proj.weight"));
}

TEST_CASE("Quoted text is escaped and short") {
  CHECK(in_quotes("a\n\x1b") == R"("a\n\x1b")");
  CHECK(in_quotes(std::string(1000, 'x')).size() < 130);
}

TEST_CASE("Only a near miss gets a suggestion") {
  const std::vector<std::string> known = {"h100", "mi300x"};
  CHECK(suggestion("MI300", known) == R"(did you mean "mi300x"?)");
  CHECK(suggestion("tpu", known) == "choose from h100, mi300x");
}

}  // namespace
}  // namespace shardplan
