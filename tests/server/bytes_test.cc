#include "server/bytes.h"

#include "base/errors.h"
#include "shardplan/v1/rank_view.pb.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

Bytes in_pieces(const std::string& text, size_t size) {
  Bytes bytes;
  for (size_t begin = 0; begin < text.size(); begin += size)
    bytes.emplace_back(text.substr(begin, size));
  return bytes;
}

TEST_CASE("a field is split off a message wherever its pieces end") {
  v1::ViewPlanRequest request;
  *request.mutable_plan_request() = request_for("mlp.graph.json", "threads: 3 sample_seed: 7");
  request.set_rank(5);
  const size_t size = GENERATE(1, 2, 7, 100'000);
  const SplitMessage plan = split_off_field(in_pieces(request.SerializeAsString(), size), 1);
  CHECK(parsed<v1::ViewPlanRequest>(plan.rest).ShortDebugString() == "rank: 5");
  CHECK(parsed<v1::PlanRequest>(plan.content).SerializeAsString() ==
        request.plan_request().SerializeAsString());

  const SplitMessage threads = split_off_field(plan.content, v1::PlanRequest::kThreadsFieldNumber);
  CHECK(parsed<v1::PlanRequest>(threads.field).ShortDebugString() == "threads: 3");
  request.mutable_plan_request()->clear_threads();
  CHECK(digest_of("", threads.rest) == digest_of("", to_bytes(request.plan_request())));
  CHECK(digest_of("", threads.rest) != digest_of("", plan.content));
}

TEST_CASE("spoilt bytes are split only as protobuf would read them") {
  const std::string whole =
      message_from<v1::ViewPlanRequest>("plan_request { threads: 3 } rank: 300")
          .SerializeAsString();
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = (whole + whole).substr(0, 1 + (random() % (2 * whole.size())));
    text[random() % text.size()] = static_cast<char>(random());
    v1::ViewPlanRequest expected;
    const bool is_message = expected.ParseFromString(text);
    try {
      const SplitMessage plan = split_off_field(in_pieces(text, 3), 1);
      REQUIRE(size_of(plan.field) + size_of(plan.rest) == text.size());
      if (!is_message) continue;
      REQUIRE(parsed<v1::PlanRequest>(plan.content).threads() == expected.plan_request().threads());
      REQUIRE(parsed<v1::ViewPlanRequest>(plan.rest).rank() == expected.rank());
    } catch (const BadInput&) {
      REQUIRE_FALSE(is_message);
      ++refused;
    }
  }
  CHECK(refused > 100);
}

}  // namespace
}  // namespace shardplan
