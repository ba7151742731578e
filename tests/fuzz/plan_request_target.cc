// A PlanRequest in binary, for Estimate and Plan. The validator checks every plan on its way out.
#include <cmath>

#include "planner/verify/simulate.h"
#include "planner/verify/verify.h"
#include "server/exporting.h"
#include "server/plan_messages.h"
#include "server/planning.h"
#include "server/sources.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"

namespace shardplan::fuzz {
namespace {

// Larger clusters would take the time of thousands of other cases.
constexpr int64_t kMostFuzzedDevices = 16;
constexpr double kMostFuzzedWork = 1e6;  // of a simulation

// The request, pinned by the strategy file of a plan for it. The name's ending picks the format.
v1::PlanRequest with_own_strategy_file(v1::PlanRequest request, const std::string& file_name) {
  request.clear_problem_format();
  request.set_sample_seed(1);
  request.mutable_pins()->set_target(v1::TARGET_MINDSPORE);
  v1::ExportRequest to_export;
  *to_export.mutable_plan() = answer_plan(request);
  to_export.set_target(v1::TARGET_MINDSPORE);
  to_export.set_file_name(file_name);
  const v1::ExportResponse file = answer_export(to_export, {});
  request.clear_sample_seed();
  request.clear_pins();
  request.add_strategy_files()->set_content(file.has_text() ? file.text() : file.binary());
  return request;
}

std::vector<std::string> request_seeds() {
  const std::vector<v1::PlanRequest> requests = small_requests();
  std::vector<std::string> seeds;
  seeds.reserve(requests.size());
  for (const v1::PlanRequest& request : requests) seeds.push_back(request.SerializeAsString());
  // Every third, so that each cluster has its turn.
  for (size_t index = 0; index < requests.size(); index += 3) {
    may_refuse([&] {
      const std::string name = index % 2 == 0 ? "strategy.json" : "strategy.ckpt";
      seeds.push_back(with_own_strategy_file(requests[index], name).SerializeAsString());
    });
  }
  expect(seeds.size() > requests.size(), "some seeds have a strategy file");
  return seeds;
}

void check_answer(const v1::Plan& answer, const std::stop_token& stop) {
  v1::Plan received;
  expect(received.ParseFromString(answer.SerializeAsString()), "a client can parse the plan");
  const double seconds = received.estimate().step_seconds();
  expect(std::isfinite(seconds) && seconds >= 0, "the step takes a finite time");
  must_accept([&] {
    const Plan plan = from_message(received);
    expect(validated_message(plan).fingerprint() == answer.fingerprint(),
           "the plan reads back as it was");
    if (simulation_work(plan) > kMostFuzzedWork) return;
    for (const std::string& fault : verify(plan, 0, stop).faults) {
      expect(false, "the plan computes what its graph does: " + fault);
    }
  });
}

void check_request(const std::string& input) {
  v1::PlanRequest request;
  if (!request.ParseFromString(input)) return;
  if (device_count(read_cluster(request.cluster())) > kMostFuzzedDevices) return;
  if (request.threads() >= 0) request.set_threads(1);
  briefly([&](const std::stop_token& stop) {
    may_refuse([&] { check_answer(answer_estimate(request, stop), stop); });
    check_answer(answer_plan(request, stop), stop);
  });
}

}  // namespace

Target plan_request_target() {
  return {"plan_request", request_seeds, check_request, &v1::PlanRequest::default_instance()};
}

}  // namespace shardplan::fuzz
