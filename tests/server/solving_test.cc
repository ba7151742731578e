#include "server/solving.h"

#include "server/plan_messages.h"
#include "server/planning.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

v1::Solution solve_now(const v1::SolveRequest& request) {
  return answer_solve(request, std::chrono::steady_clock::now());
}

TEST_CASE("a time limit runs from the request's arrival, and still leaves an answer") {
  const v1::SolveRequest request = endless_request("time_limit_seconds: 3600");
  const v1::Solution solution =
      answer_solve(request, std::chrono::steady_clock::now() - std::chrono::hours(1));
  CHECK(solution.out_of_time());
  CHECK_FALSE(solution.optimal());
  CHECK(solution.strategies_size() == request.problem().nodes_size());
  CHECK(solution.gap() ==
        Approx(1 - (std::stod(solution.lower_bound()) / std::stod(solution.cost()))));
}

TEST_CASE("a work budget gives one answer on any threads, under any time limit that it beats") {
  const v1::Solution solution = solve_now(endless_request("work_budget: 20000000 threads: 1"));
  CHECK_FALSE(solution.out_of_time());
  CHECK(solution.SerializeAsString() ==
        solve_now(endless_request("work_budget: 20000000 threads: 2 time_limit_seconds: inf"))
            .SerializeAsString());
}

TEST_CASE("a wrong request to solve names its field") {
  const auto [fields, cause] = GENERATE(table<std::string, std::string>({
      {"", "give a file or a problem"},
      {"problem {} time_limit_seconds: nan", "time_limit_seconds"},
      {"problem {} work_budget: -1", "work_budget"},
      {"problem {} tolerated_gap: 5", "tolerated_gap"},
      {"problem {} searches: 65", "searches"},
      {"problem {} threads: -1", "threads"},
      {"problem { nodes { costs: 1 usages: 1 } edges { table: 2 } }",
       "problem: edge 0 has table 2"},
      {"file { name: 'cut.json' content: '{' }", "cut.json: line 1"},
  }));
  CHECK_THROWS_WITH(solve_now(message_from<v1::SolveRequest>(fields)), mentions(cause));
}

TEST_CASE("a plan's problem, solved again, agrees with its proof") {
  const std::string fields =
      GENERATE("job { global_batch: 16 }",
               "job { global_batch: 16 runtime: RUNTIME_MEGATRON } pins { tp: 2 }",
               "job { global_batch: 16 memory_limit_bytes: 2000000000 } pins { pp: 1 recompute: "
               "RECOMPUTE_NONE }",
               "job { global_batch: 1 } pins { pp: 2 }");
  CAPTURE(fields);
  const v1::Plan plan =
      answer_plan(request_for("gpt2.json", fields + " problem_format: PROBLEM_FORMAT_JSON"));
  const v1::Proof& proof = plan.proof();
  v1::SolveRequest request;
  request.mutable_file()->set_content(plan.problem());
  request.set_tolerated_gap(proof.gap());
  const v1::Solution solution = solve_now(request);

  CHECK(proof.lower_bound() > 0);
  CHECK(std::stoll(solution.cost()) >= proof.lower_bound());
  CHECK(std::stoll(solution.lower_bound()) <= proof.cost());
  CHECK(solution.gap() <= Approx(proof.gap()));
  CHECK(solution.usage_limit() == proof.usage_limit());
  CHECK((proof.classic_only() || !plan.classic()));
  CHECK(to_message(from_message(plan)).proof().SerializeAsString() == proof.SerializeAsString());
}

TEST_CASE("a proof's cost is the plan's own time, with nothing overlapped") {
  const v1::Plan plan = answer_plan(
      request_for("mlp.graph.json", GENERATE("", "pins { tp: 4 }", "pins { zero: 3 }")));
  const v1::Proof& proof = plan.proof();
  const v1::TimeBreakdown& time = plan.estimate().time();
  const double seconds =
      time.compute() + time.activation_traffic() + time.optimizer() +
      (proof.traffic_weight() * (time.parameter_traffic() + time.hidden_traffic()));
  CHECK(static_cast<double>(proof.cost()) * proof.seconds_per_unit() ==
        Approx(seconds).epsilon(0.02));
}

}  // namespace
}  // namespace shardplan
