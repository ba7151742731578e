#include "base/printable.h"

#include "tests/support/catch.h"

namespace shardplan {
namespace {

TEST_CASE("Only control characters and invalid UTF-8 are escaped") {
  CHECK(printable(R"(a "café" \ b)") == R"(a "café" \ b)");
  CHECK(printable("a\n\x1B[0m\xE9") == R"(a\n\x1b[0m\xe9)");
}

}  // namespace
}  // namespace shardplan
