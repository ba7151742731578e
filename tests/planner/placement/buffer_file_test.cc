#include "planner/placement/buffers/buffer_file.h"

#include "planner/placement/buffers/allocate.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

BufferProblem buffers_from(const std::string& text) {
  std::vector<std::string> warnings;
  return read_buffers(text, warnings);
}

TEST_CASE("MiniMalloc's optional columns are read, and an end is inclusive") {
  const Buffer expected = {.id = "a",
                           .lower = 1,
                           .upper = 10,
                           .size = 64,
                           .alignment = 8,
                           .offset = 16,
                           .gaps = {{2, 4}, {5, 7, 8, 24}}};
  const std::string text =
      GENERATE("id,lower,upper,size,alignment,hint,gaps,offset\na,1,10,64,8,-1,2-4 5-7@8:24,16\n",
               "Buffer;Begin;End;Size;Alignment;Gaps;Offset\r\n\r\na;1;9;64;8;5-6@8:24  2-3;16");
  CHECK(buffers_from(text).buffers == std::vector{expected});
}

TEST_CASE("a plain problem is written with MiniMalloc's columns alone") {
  const BufferProblem problem = buffers_from("size,id,lower,upper\n4,\"a,b\",0,3\n2,c,1,2\n");
  CHECK(write_buffers(problem, std::vector<int64_t>{0, 4}) ==
        "id,lower,upper,size,offset\n\"a,b\",0,3,4,0\nc,1,2,2,4\n");
  CHECK(allocate(buffers_from("id,lower,upper,size\n")).size == 0);
}

TEST_CASE("bad buffers are refused by their line, and contradictions by name") {
  const auto [rows, cause] = GENERATE(table<std::string, std::string>({
      {"b,3,2,4", "line 3: its life ends at 2"},
      {"b,0,2,-4", "line 3: size must be"},
      {"b,0,x,4", "line 3: upper must be"},
      {"a,0,2,4", "line 3: the id \"a\" is also that of line 2"},
      {"b,0,2,4\nTotal,0,4,12", "line 4: \"Total\" is the sum"},
      {"b,0,2,4,0", "line 3: alignment must be"},
      {"b,0,2,4,4,6", "line 3: its offset 6 is no multiple"},
      {"b,0,2,4,,,1", "line 3: a gap is written as"},
      {"b,0,2,4,,,1-3", "line 3: the gap [1, 3) must lie in its life"},
      {"b,0,2,4,,,0-1@2:5", "line 3: a gap keeps the bytes 2:5"},
      {"b,0,2,4,,,,c", "line 3: alias_of is \"c\", but no buffer"},
      {"b,0,2,4,,,,a,5", "line 3: it is an alias of bytes 5 to 9"},
      {"b,0,2,4,,,,,5", "line 3: it has an alias_offset"},
      {"b,0,2,4,,,,,,b", "line 3: after names the buffer itself"},
      {"b,0,2,4,,,,,,,maybe", "line 3: variable must be"},
      {"b,0,2,4,,,,,,a,yes", "both must be variables or neither"},
      {"b,0,2,4,,,,c\nc,0,2,4,,,,b", "is an alias of itself"},
      {"b,0,2,4,,,,,,c\nc,0,2,4,,,,,,b", "in two places"},
      {"b,0,2,4,,,,,,a\nc,1,2,4,,,,,,a", "\"b\" and \"c\" overlap"},
      {"b,0,2,4,,0\nc,1,2,4,,3", "\"b\" and \"c\" overlap"},
      {"b,0,2,4,,7,,,,a", "\"b\" cannot have the offset 7"},
      {"b,0,2,3,2\nc,0,2,4,2,,,,,b", "\"c\" cannot be aligned"},
      {"b,0,2,9007199254740992", "add up to more than the limit"},
  }));
  const std::string header =
      "id,lower,upper,size,alignment,offset,gaps,alias_of,alias_offset,after,variable\n";
  CHECK_THROWS_WITH(allocate(buffers_from(header + "a,0,2,8\n" + rows)), mentions(cause));
}

}  // namespace
}  // namespace shardplan
