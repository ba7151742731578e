#include "server/server.h"

#include <future>
#include <thread>

#include <grpcpp/grpcpp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "grpc/health/v1/health.grpc.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "server/planning.h"
#include "server/wire.h"
#include "shardplan/v1/service.grpc.pb.h"
#include "tests/server/calling.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

TEST_CASE("every call is answered over a socket") {
  const ScratchFolder folder;
  const Server server({.listen = {free_address(GENERATE(false, true), folder)}, .cache_bytes = 0});
  Stub stub(channel_to(server));
  const v1::PlanRequest request = request_for("gpt2.json", "job { global_batch: 16 }");
  const std::string expected = answer_plan(request).SerializeAsString();

  CHECK(call(stub, &Stub::Plan, request).second.SerializeAsString() == expected);
  CHECK(call(stub, &Stub::Estimate, request).second.degrees().dp() == 4);
  CHECK(answers_groups(stub));
  const auto single =
      message_from<v1::OperatorRequest>("kind: 'Exp' devices: 2 shapes {values: 8}");
  CHECK(call(stub, &Stub::Operator, single).second.candidate_count() == 2);
  CHECK_THAT(call(stub, &Stub::Reshard, {}).first.error_message(), mentions("source: "));
  CHECK_THAT(call(stub, &Stub::Verify, {}).first.error_message(), mentions("give a plan"));
  const auto batch = message_from<v1::BatchGroupsRequest>(
      "device_matrix { sizes: [2, 4] } queries { along: '0' } queries { along: '1' }");
  CHECK(call(stub, &Stub::BatchGroups, batch).second.groups_size() == 6);

  grpc::ClientContext context;
  const auto stream = stub.PlanWithProgress(&context, request);
  std::vector<v1::PlanUpdate> updates;
  for (v1::PlanUpdate update; stream->Read(&update);) updates.push_back(update);
  REQUIRE(stream->Finish().ok());
  CHECK(updates.front().progress().total() > 0);
  CHECK(updates.back().plan().SerializeAsString() == expected);
}

TEST_CASE("errors become statuses") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  const auto status_for = [&](const std::string& fields) {
    return call(stub, &Stub::Plan, request_for("mlp.graph.json", fields)).first;
  };
  CHECK(status_for("job { memory_limit_bytes: 1000000 }").error_code() ==
        grpc::FAILED_PRECONDITION);
  CHECK(status_for("cluster { preset: 'h1000:1x4' }").error_code() == grpc::INVALID_ARGUMENT);
  // A message too long for gRPC's metadata would otherwise turn into another status.
  const std::string long_name(100'000, 'n');
  CHECK(status_for("model { file { name: '" + long_name + "' content: '{' } }").error_code() ==
        grpc::INVALID_ARGUMENT);
}

TEST_CASE("a request may exceed gRPC's default size") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  v1::PlanRequest request = request_for("mlp.graph.json");
  request.mutable_model()->mutable_file()->mutable_content()->append(5 << 20, ' ');
  CHECK(call(stub, &Stub::Estimate, request).first.ok());
}

TEST_CASE("a request with too many values is refused before it is parsed") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  v1::PlanRequest request = request_for("mlp.graph.json");
  request.mutable_model()->mutable_graph()->add_tensors()->mutable_shape()->Resize(2'000'000, -1);
  CHECK_THAT(call(stub, &Stub::Plan, request).first.error_message(), mentions("16777216 values"));
}

TEST_CASE("a solve streams answers that only get better, and ends with that of Solve") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  const v1::SolveRequest request = endless_request("work_budget: 50000000");
  grpc::ClientContext context;
  const auto stream = stub.SolveWithProgress(&context, request);
  std::vector<v1::Solution> answers;
  v1::SolveUpdate update;
  while (stream->Read(&update) && update.has_progress()) {
    CHECK(update.progress().strategies().empty());
    answers.push_back(update.progress());
  }
  REQUIRE_FALSE(answers.empty());
  answers.push_back(update.solution());
  CHECK_FALSE(stream->Read(&update));
  REQUIRE(stream->Finish().ok());

  CHECK(std::ranges::is_sorted(answers, std::greater(), [](const v1::Solution& answer) {
    return std::stoll(answer.cost());
  }));
  CHECK(std::ranges::is_sorted(answers, std::less(), [](const v1::Solution& answer) {
    return std::stoll(answer.lower_bound());
  }));
  CHECK(answers.back().strategies_size() == request.problem().nodes_size());
  CHECK(answers.back().SerializeAsString() ==
        call(stub, &Stub::Solve, request).second.SerializeAsString());
}

TEST_CASE("a solve runs to its end while its caller reads nothing") {
  std::promise<void> ended;
  const Server server(
      {.listen = {"127.0.0.1:0"}, .on_call = [&](const CallRecord&) { ended.set_value(); }});
  Stub stub(channel_to(server));
  grpc::ClientContext context;
  const auto stream = stub.SolveWithProgress(
      &context, endless_request("work_budget: 50000000 progress_with_strategies: true"));
  ended.get_future().wait();
  v1::SolveUpdate update;
  while (stream->Read(&update) && update.has_progress())
    CHECK(update.progress().strategies_size() > 0);
  CHECK(update.has_solution());
  CHECK(stream->Finish().ok());
}

TEST_CASE("a solve gives a first answer long before its limit, and stops when its caller leaves") {
  std::promise<std::string> log;
  const Server server({.listen = {"127.0.0.1:0"}, .on_call = [&](const CallRecord& call) {
                         log.set_value(std::string(call.status));
                       }});
  Stub stub(channel_to(server));
  grpc::ClientContext context;
  const auto stream = stub.SolveWithProgress(&context, endless_request("time_limit_seconds: 60"));
  v1::SolveUpdate update;
  REQUIRE(stream->Read(&update));
  CHECK(update.has_progress());
  context.TryCancel();
  while (stream->Read(&update)) continue;
  CHECK(stream->Finish().error_code() == grpc::CANCELLED);
  CHECK(log.get_future().get() == "CANCELLED");
  wait_until([&] { return server.load().running_tasks == 0; });
}

TEST_CASE("draining refuses new calls and finishes those in flight") {
  Server server({.listen = {"127.0.0.1:0"}, .workers = 1});
  Stub stub(channel_to(server));
  Blocker blocker(stub, server);
  auto estimate = std::async(std::launch::async, [&] {
    return call(stub, &Stub::Estimate, request_for("mlp.graph.json")).first;
  });
  wait_until([&] { return server.load().waiting_tasks == 1; });
  const std::jthread drainer([&] { server.drain(std::chrono::hours(1)); });
  wait_until([&] { return !answers_groups(stub); });
  blocker.release();
  CHECK(estimate.get().ok());
}

TEST_CASE("a drain that runs out of time cancels what is left") {
  Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  const Blocker blocker(stub, server);
  server.drain(std::chrono::seconds(0));
  wait_until([&] { return server.load().running_tasks == 0; });
  CHECK(server.load().waiting_calls == 0);
}

TEST_CASE("a server listens on several addresses at once") {
  const ScratchFolder folder;
  const Server server({.listen = {free_address(false, folder), free_address(true, folder)}});
  REQUIRE(server.addresses().size() == 2);
  for (const std::string& address : server.addresses()) {
    Stub stub(channel_at(address));
    CHECK(answers_groups(stub));
  }
}

TEST_CASE("the server opens no path that a request names") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  const auto status_for = [&](const std::string& fields) {
    return call(stub, &Stub::Estimate, request_for("mlp.graph.json", fields)).first.error_code();
  };
  CHECK(status_for("model { file { name: '" + example_path("gpt2.json") + "' content: ' ' } }") ==
        grpc::INVALID_ARGUMENT);
  CHECK(status_for("cluster { preset: '" + example_path("cluster.json") + "' }") ==
        grpc::INVALID_ARGUMENT);
  CHECK(status_for("cluster { file { name: '" + example_path("cluster.json") + "' } }") ==
        grpc::INVALID_ARGUMENT);
}

TEST_CASE("the server program serves health checks, and describes them by reflection") {
  namespace health = grpc::health::v1;
  namespace reflection = grpc::reflection::v1alpha;
  const ServerProcess server("127.0.0.1:0");
  health::Health::Stub probe(channel_at(server.address()));
  CHECK(call(probe, &health::Health::Stub::Check, health::HealthCheckRequest()).second.status() ==
        health::HealthCheckResponse::SERVING);

  reflection::ServerReflection::Stub mirror(channel_at(server.address()));
  grpc::ClientContext context;
  const auto stream = mirror.ServerReflectionInfo(&context);
  for (const std::string symbol : {"shardplan.v1.Planner", "grpc.health.v1.Health"}) {
    reflection::ServerReflectionRequest request;
    reflection::ServerReflectionResponse response;
    request.set_file_containing_symbol(symbol);
    REQUIRE((stream->Write(request) && stream->Read(&response)));
    CHECK(response.has_file_descriptor_response());
  }
}

TEST_CASE("the server program refuses an address in use, logs each call and ends on SIGTERM") {
  const ScratchFolder folder;
  ServerProcess first(free_address(GENERATE(false, true), folder));
  ServerProcess second(first.address());
  REQUIRE(second.address().empty());
  CHECK(second.end(0) == 1);
  CHECK_THAT(second.output(), mentions("cannot listen on " + first.address()));

  Stub stub(channel_at(first.address()));
  CHECK(answers_groups(stub));
  call(stub, &Stub::Plan, request_for("gpt2.json", R"(model { file { name: 'a\nb\x1b' } })"));
  CHECK(first.end(SIGTERM) == 0);
  CHECK_THAT(first.output(), mentions("Groups") && mentions(R"(failed: a\nb\x1b)"));
}

TEST_CASE("a socket that a killed server left behind is free") {
  const ScratchFolder folder;
  const std::string address = free_address(true, folder);
  ServerProcess(address).end(SIGKILL);
  REQUIRE(std::filesystem::is_socket(folder.path("socket")));
  const ServerProcess next(address);
  CHECK(next.address() == address);
}

TEST_CASE("another program's socket or file is left alone") {
  const ScratchFolder folder;
  sockaddr_un own{.sun_family = AF_UNIX};
  folder.path("socket").copy(own.sun_path, sizeof(own.sun_path) - 1);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (listener < 0) throw std::runtime_error("no socket");
  REQUIRE(bind(listener, reinterpret_cast<sockaddr*>(&own), sizeof(own)) == 0);
  REQUIRE(listen(listener, 1) == 0);
  CHECK_THROWS_WITH(Server({.listen = {free_address(true, folder)}}), mentions("in use"));
  close(listener);

  const std::string file = folder.write("notes", "mine");
  CHECK_THROWS_WITH(Server({.listen = {"unix:" + file}}), mentions("cannot listen"));
  CHECK(text_in(file) == "mine");
}

TEST_CASE("a malformed address is bad input") {
  const std::string address =
      GENERATE("", "127.0.0.1", "50051", "127.0.0.1:70000", "unix:", "unix:s%61");
  CHECK_THROWS_AS(Server({.listen = {address}}), BadInput);
}

}  // namespace
}  // namespace shardplan
