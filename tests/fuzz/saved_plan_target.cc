// A plan for Verify, saved as JSON or sent as a message.
#include "server/planning.h"
#include "server/verifying.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"

namespace shardplan::fuzz {
namespace {

// Most are messages, which reach the validator several times sooner.
std::vector<std::string> plan_seeds() {
  std::vector<std::string> seeds;
  for (v1::PlanRequest request : small_requests()) {
    request.set_sample_seed(seeds.size());
    request.clear_problem_format();
    may_refuse([&] {
      const v1::Plan plan = answer_plan(request);
      seeds.push_back(seeds.size() % 8 == 0 ? json_of(plan) : plan.SerializeAsString());
    });
  }
  return seeds;
}

void check_saved_plan(const std::string& input) {
  v1::VerifyRequest request;
  if (!request.mutable_plan()->ParseFromString(input)) request.mutable_file()->set_content(input);
  briefly([&](const std::stop_token& stop) {
    v1::VerifyResponse received;
    expect(received.ParseFromString(answer_verify(request, stop).SerializeAsString()),
           "a client can parse the answer");
  });
}

}  // namespace

Target saved_plan_target() {
  return {"saved_plan", plan_seeds, check_saved_plan, &v1::Plan::default_instance()};
}

}  // namespace shardplan::fuzz
