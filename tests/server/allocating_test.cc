#include "server/allocating.h"

#include "server/planning.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

v1::AllocateResponse allocate_now(const v1::AllocateRequest& request) {
  return answer_allocate(request, std::chrono::steady_clock::now(), {});
}

TEST_CASE("typed buffers and the CSV written for them get one layout") {
  const v1::AllocateResponse typed = allocate_now(message_from<v1::AllocateRequest>(R"(
      with_csv: true alignment: 4
      problem {
        buffers { id: 'a' upper: 3 size: 6 offset: 0 gaps { lower: 1 upper: 2 } }
        buffers { id: 'b' lower: 1 upper: 2 size: 5 }
        buffers { id: 'c' upper: 2 size: 2 after: 'a' }
        buffers { id: 'd' lower: 2 upper: 9 size: 2 alias_of: 'a' alias_offset: 1 }
        buffers { id: 'w' size: 7 variable: true }
      })"));
  const auto offsets = [](const v1::AllocateResponse& response) {
    std::vector<int64_t> all;
    for (const auto& buffer : response.buffers()) all.push_back(buffer.offset());
    return all;
  };
  CHECK(offsets(typed) == std::vector<int64_t>{0, 0, 6, 1, 0});
  CHECK(typed.size() == 8);
  CHECK(typed.optimal());
  CHECK(typed.variables_size() == 7);
  v1::AllocateRequest again;
  again.mutable_file()->set_content(typed.csv());
  CHECK(offsets(allocate_now(again)) == offsets(typed));
}

TEST_CASE("a plan's rank is laid out beside the plan's estimate") {
  auto request = message_from<v1::AllocateRequest>("rank: 3 work_budget: 1000000");
  *request.mutable_plan() = answer_plan(request_for("mlp.graph.json"));
  const v1::AllocateResponse response = allocate_now(request);
  CHECK(response.step().rank() == 3);
  CHECK(response.step().estimated_bytes() == request.plan().estimate().peak_memory_bytes());
  CHECK(response.variables_size() > 0);
  CHECK(response.lower_bound() > 0);
  CHECK(response.size() >= response.lower_bound());
  request.set_rank(4);
  CHECK_THROWS_AS(allocate_now(request), BadInput);
}

TEST_CASE("what follows a file's comments tells buffers from a plan") {
  const std::string comment = GENERATE("// step 3\n", "/* {\n} */\r\n", "/**/ // {\r");
  v1::AllocateRequest request;
  request.mutable_file()->set_content(comment + "id,lower,upper,size\na,0,1,4\n");
  CHECK(allocate_now(request).size() == 4);
  request.mutable_file()->set_content(comment + "{}");
  CHECK_THROWS_WITH(allocate_now(request), mentions("this is not a plan"));
}

TEST_CASE("a wrong request to allocate names its field") {
  const auto [fields, cause] = GENERATE(table<std::string, std::string>({
      {"", "give a file, buffers or a plan"},
      {"problem {} capacity: -1", "capacity"},
      {"problem {} alignment: 0", "alignment"},
      {"problem {} work_budget: -1", "work_budget"},
      {"problem {} time_limit_seconds: nan", "time_limit_seconds"},
      {"problem {} rank: 0", "is for a saved plan"},
      {"problem { buffers { id: 'a' size: -1 } }", "buffer 0: size"},
      {"file { name: 'b.csv' content: 'id,lower,upper,size\\na,0,1' }", "b.csv: line 2"},
      {"file { name: 'p.json' content: '{}' }", "p.json: this is not a plan"},
  }));
  CHECK_THROWS_WITH(allocate_now(message_from<v1::AllocateRequest>(fields)), mentions(cause));
}

}  // namespace
}  // namespace shardplan
