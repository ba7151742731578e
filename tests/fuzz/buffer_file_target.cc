// Buffers as CSV, which are then laid out on a small budget.
#include "planner/placement/buffers/allocate.h"
#include "planner/placement/buffers/buffer_file.h"
#include "tests/fuzz/target.h"
#include "tests/support/examples.h"

namespace shardplan::fuzz {
namespace {

std::vector<std::string> buffer_seeds() {
  return {
      example_text("buffers.csv"),
      "id;begin;end;size;alignment;hint;offset;gaps\na;0;8;6;2;4;;2-3 5-6@1:4\nb;2;5;3;3;-1;9;\n",
      "id,lower,upper,size\na,0,2,3\nb,2,5,2\nc,3,6,3\nd,0,3,2\ne,1,4,1\nf,4,6,1\n"};
}

void check_buffer_file(const std::string& input) {
  std::vector<std::string> warnings;
  const BufferProblem problem = read_buffers(input, warnings);
  const Allocation found = allocate(problem, {.work_budget = 300'000});
  expect(found.lower_bound <= found.size, "the bound is below the size");
  if (std::max(found.size, found.variables_size) > kMostBufferBytes) return;
  must_accept([&] {
    const BufferProblem again = read_buffers(write_buffers(problem, found.offsets), warnings);
    expect(allocate(again).offsets == found.offsets, "the layout reads back as it was");
  });
}

}  // namespace

Target buffer_file_target() { return {"buffer_file", buffer_seeds, check_buffer_file}; }

}  // namespace shardplan::fuzz
