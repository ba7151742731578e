#include "server/operator_queries.h"

#include "server/reshard_queries.h"
#include "server/wire.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

v1::OperatorResponse ask_operator(const std::string& text) {
  return answer_operator(message_from<v1::OperatorRequest>(text));
}

v1::ReshardResponse ask_reshard(const std::string& source, const std::string& target,
                                const std::string& more = "") {
  return answer_reshard(
      message_from<v1::ReshardRequest>("source {" + source + "} target {" + target + "}" + more));
}

template <typename Message>
void check_message(const Message& message, const std::string& text) {
  CHECK(message.DebugString() == message_from<Message>(text).DebugString());
}

TEST_CASE("an operator's halos name the ranks that take part") {
  const v1::OperatorResponse response = ask_operator(R"(
      kind: 'max_pool' devices: 6 rank: 3 shapes { values: [2, 4, 10] }
      strategy { values: [1, 1, 3] }
      attributes { name: 'kernel' integer: 3 } attributes { name: 'stride' integer: 1 }
      attributes { name: 'padding' integer: 1 })");
  CHECK(to_vector(response.device_matrix()) == std::vector<int64_t>{1, 1, 3, 2});
  CHECK_FALSE(response.has_reduction());
  check_message(response.inputs().at(0), R"(
      shape: [2, 4, 10] layout: '_,_,d2' tensor_map: [3, 2, 1] slice_shape: [2, 4, 4]
      slice_offsets: [0, 0, 4] mirror_group: [2, 3])");
  check_message(response.halos().at(0), R"(
      dim: 2 position: 1 left: 1 right: 1 send_left: 1 send_right: 1
      held { begin: 4 end: 8 } needed { begin: 3 end: 9 } output { begin: 4 end: 8 }
      receives { position: 0 rank: 1 range { begin: 3 end: 4 } }
      receives { position: 2 rank: 5 range { begin: 8 end: 9 } }
      sends { position: 0 rank: 1 range { begin: 4 end: 5 } }
      sends { position: 2 rank: 5 range { begin: 7 end: 8 } })");
}

TEST_CASE("an operator without a strategy lists the best few, and counts all") {
  const std::string request = "kind: 'Tanh' devices: 6 shapes { values: [600, 600] } ";
  const v1::OperatorResponse response = ask_operator(request + "limit: 2");
  CHECK(response.candidate_count() == 9);
  REQUIRE(response.candidates_size() == 2);
  check_message(response.candidates(0).strategy().at(0), "values: [6, 1]");
  CHECK(ask_operator(request + "precision: 'bf16'").candidates(0).cost().memory_bytes() * 2 ==
        response.candidates(0).cost().memory_bytes());
  CHECK_THROWS_WITH(ask_operator(request + "cluster { preset: 'h100:1x4' }"),
                    mentions("at least 6"));
  CHECK_THROWS_WITH(ask_operator("kind: 'Tanh' shapes {}"), mentions("devices (--devices) is 0"));
}

TEST_CASE("a reshard's target is on the source's devices, and its steps on common axes") {
  const v1::ReshardResponse response = ask_reshard(
      "device_matrix { sizes: 6 devices: [9, 8, 7, 3, 2, 1] } shape { lengths: 36 } layout: 'd0'",
      "device_matrix { mesh: 'a=2,b=3' } shape { lengths: [2, 18] } tensor_map { entries: [1, -1] "
      "}",
      "rank: 2");
  check_message(response, R"(
      device_matrix { axes { name: 'd0_0' size: 2 } axes { name: 'd0_1' size: 3 }
                      devices: [9, 8, 7, 3, 2, 1] }
      steps { kind: STEP_KIND_ALL_GATHER axes: 'd0_1' from_layout: 'd0_0.d0_1' to_layout: 'd0_0'
              from_shape: 36 to_shape: 36 bytes: 72 ranks: [3, 2, 1] slice_shape: 18 }
      steps { kind: STEP_KIND_RESHAPE from_layout: 'd0_0' to_layout: 'd0_0,_'
              from_shape: 36 to_shape: [2, 18] bytes: 72 slice_shape: [1, 18] }
      peak_elements: 18)");
}

TEST_CASE("a reshard without common axes ends on the target's matrix") {
  const std::string source = "device_matrix { mesh: 'x=2,y=3' } shape { lengths: 7 } layout: 'x'";
  const std::string target = "device_matrix { mesh: 'a=3,b=2' } layout: 'a'";
  check_message(ask_reshard(source, target, "rank: 4").steps().at(0), R"(
      kind: STEP_KIND_UNEVEN_ALL_TO_ALL axes: 'x' from_layout: 'x' to_layout: 'a' from_shape: 7
      to_shape: 7 bytes: 16 to_target_matrix: true ranks: [1, 4] slice_shape: 1)");
  CHECK(ask_reshard(source, target, "cluster { preset: 'h100:2x3' }").seconds() >
        ask_reshard(source, target, "cluster { preset: 'h100:1x6' }").seconds());
  CHECK_THROWS_WITH(ask_reshard(source, "layout: 'a'"), mentions("target: layout"));
  CHECK_THROWS_WITH(ask_reshard(source, "layout: 'x'", "rank: 6"), mentions("6"));
}

}  // namespace
}  // namespace shardplan
