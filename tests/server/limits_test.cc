// Each limit of docs/limits.md that a request's graph or answer can pass.
#include <cmath>

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <grpcpp/create_channel.h>

#include "base/errors.h"
#include "planner/cost/calibration.h"
#include "planner/graph/graph.h"
#include "server/graph_limits.h"
#include "server/group_queries.h"
#include "server/json_messages.h"
#include "server/model_file.h"
#include "server/plan_writing.h"
#include "server/planning.h"
#include "server/server.h"
#include "server/verifying.h"
#include "shardplan/v1/service.grpc.pb.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

v1::PlanRequest two_step_request() {
  return message_from<v1::PlanRequest>(R"(cluster { preset: 'h100:1x4' } model { graph {
      format_version: 1
      tensors { name: 'x' kind: 'input' shape: [4, 8] }
      operators { name: 'a' kind: 'gelu' inputs: 'x' }
      operators { name: 'b' kind: 'mean' inputs: 'a' } } })");
}

std::string repeated_text(const std::string& text, int64_t times) {
  std::string all;
  all.reserve(text.size() * times);
  for (int64_t i = 0; i < times; ++i) all += text;
  return all;
}

TEST_CASE("a graph past a limit is refused by its name") {
  v1::PlanRequest request = two_step_request();
  v1::Graph& graph = *request.mutable_model()->mutable_graph();
  std::string cause;
  SECTION("operators") {
    while (graph.operators_size() <= kMaxOperators) graph.add_operators();
    cause = "500001 operators; the limit is 500000";
  }
  SECTION("tensors") {
    for (int i = 1; i < kMaxTensors; ++i) graph.mutable_operators(0)->add_outputs();
    cause = "2000001 tensors; the limit is 2000000";
  }
  SECTION("a name") {
    graph.mutable_operators(1)->set_name(std::string(kMaxNameBytes, 'b'));
    CHECK_NOTHROW(answer_plan(request));
    graph.mutable_operators(1)->mutable_name()->push_back('b');
    cause = "operators[1] has a name of 1025 bytes; the limit is 1024";
  }
  SECTION("dimensions") {
    graph.mutable_tensors(0)->mutable_shape()->Resize(kMaxTensorDims + 1, 1);
    cause = "13 dimensions; the limit is 12";
  }
  SECTION("elements") {
    graph.mutable_tensors(0)->set_shape(1, (kMaxTensorElements / 4) + 1);
    cause = "limit of 17592186044416 elements";
  }
  SECTION("elements that overflow 64 bits") {
    graph.mutable_tensors(0)->set_shape(1, INT64_MAX);
    cause = "limit of 17592186044416 elements";
  }
  SECTION("elements, once the batch is resized") {
    graph.mutable_tensors(0)->set_shape(1, kMaxTensorElements / 4);
    request.MergeFrom(
        message_from<v1::PlanRequest>("job { global_batch: 64 } pins { dp: 4 micro_batch: 16 }"));
    cause = "limit of 17592186044416 elements";
  }
  SECTION("the global batch") {
    request.mutable_job()->set_global_batch((1 << 24) + 1);
    cause = "1 to 16777216";
  }
  SECTION("devices") {
    request.mutable_cluster()->set_preset("h100:32769x8");
    cause = "limit of 262144 devices";
  }
  SECTION("layout pins") {
    for (int i = 0; i <= 1000; ++i) request.mutable_pins()->add_layouts()->set_glob("a");
    cause = "the limit is 1000";
  }
  CAPTURE(cause);
  CHECK_THROWS_WITH(answer_plan(request), mentions(cause));
  CHECK_THROWS_AS(answer_estimate(request), BadInput);
}

TEST_CASE("a config's size, and an operator's operands, are limited") {
  v1::PlanRequest request = two_step_request();
  v1::Operator& op = *request.mutable_model()->mutable_graph()->mutable_operators(0);
  op.set_kind("concat");
  while (op.inputs_size() <= 1024) op.add_inputs("x");
  CHECK_THROWS_WITH(answer_plan(request), mentions("1024"));

  request.mutable_model()->mutable_file()->set_content(
      R"({"model_type": "llama", "num_hidden_layers": 4097})");
  CHECK_THROWS_WITH(answer_plan(request), mentions("from 1 to 4096"));
}

TEST_CASE("a device matrix has at most 16 axes") {
  auto request = message_from<v1::GroupsRequest>("query { along: '0' }");
  request.mutable_device_matrix()->mutable_sizes()->Resize(17, 1);
  CHECK_THROWS_WITH(answer_groups(request), mentions("1 to 16"));
}

TEST_CASE("a plan whose stages would pass on too many tensors is refused") {
  // A chain of like blocks, all of whose 6,000 early tensors are needed at its end.
  auto request = message_from<v1::PlanRequest>(R"(cluster { preset: 'h100:256x8' }
      pins { pp: 2048 } model { graph { format_version: 1
      tensors { name: '0' kind: 'input' shape: [1, 8] } } })");
  v1::Graph& graph = *request.mutable_model()->mutable_graph();
  const auto add = [&](const std::string& name, const std::string& kind, const std::string& input) {
    v1::Operator& op = *graph.add_operators();
    op.set_name(name);
    op.set_kind(kind);
    op.add_inputs(input);
    return &op;
  };
  for (int i = 0; i < 6000; ++i) {
    graph.add_outputs(
        add(fmt::format("early{}", i), "gelu", i == 0 ? "0" : graph.outputs(i - 1))->name());
  }
  for (int i = 0; i < 2 * 2048; ++i) {
    v1::Tensor& weight = *graph.add_tensors();
    weight =
        message_from<v1::Tensor>(fmt::format("name: 'w{}' kind: 'parameter' shape: [8, 8]", i));
    add(std::to_string(i + 1), "linear", std::to_string(i))->add_inputs(weight.name());
  }
  graph.add_outputs("4096");
  CHECK_THROWS_WITH(answer_estimate(request), mentions("the limit is 10000000"));
}

TEST_CASE("a binary graph file with too many values is refused before it is parsed") {
  // Messages that are joined as bytes are merged.
  auto part = message_from<v1::Graph>("format_version: 1");
  v1::Operator& op = *part.add_operators();
  for (int i = 0; i < 1 << 16; ++i) op.add_inputs();
  const std::string bytes = part.SerializeAsString();
  CHECK(parse_graph_file(repeated_text(bytes, 2)));
  CHECK_THROWS_WITH(parse_graph_file(repeated_text(bytes, 256)),
                    mentions("limit of 16777216 values"));
}

TEST_CASE("a request past the limit on a message is refused, and the server carries on") {
  const ScratchFolder folder;
  const ServerProcess server("unix:" + folder.path("socket"));
  const auto stub = v1::Planner::NewStub(
      grpc::CreateChannel(server.address(), grpc::InsecureChannelCredentials()));
  const auto status_of = [&](const v1::PlanRequest& request) {
    grpc::ClientContext context;
    v1::Plan plan;
    return stub->Estimate(&context, request, &plan);
  };
  v1::PlanRequest large;
  large.mutable_model()->mutable_file()->mutable_content()->resize(kMaxMessageBytes, ' ');
  const grpc::Status status = status_of(large);
  CHECK(status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED);
  CHECK_THAT(status.error_message(), mentions(std::to_string(kMaxMessageBytes)));
  CHECK(status_of(two_step_request()).ok());
}

TEST_CASE("a calibration takes at most 20,000 timings") {
  const Timings timings = {.kernels = std::vector<KernelTiming>(20'001)};
  CHECK_THROWS_WITH(calibrate(parse_cluster_preset("h100:1x4"), timings),
                    mentions("limit of 20000"));
}

TEST_CASE("reading, validating and writing end once they are cancelled") {
  v1::VerifyRequest saved;
  *saved.mutable_plan() = answer_plan(two_step_request());
  const Plan plan = from_message(saved.plan());
  std::stop_source source;  // NOLINT(misc-const-correctness): const only in libstdc++
  source.request_stop();
  const std::stop_token stop = source.get_token();
  v1::Graph graph;
  CHECK_THROWS_AS(read_message(JsonField::parse(R"({"outputs": ["a"]})"), graph, stop), Cancelled);
  CHECK_THROWS_AS(validated_message(plan, stop), Cancelled);
  CHECK_THROWS_AS(to_message(plan, stop), Cancelled);
  CHECK_THROWS_AS(answer_verify(saved, stop), Cancelled);
}

TEST_CASE("a plan that would not fit a message is refused") {
  const v1::Plan plan = answer_plan(two_step_request());
  const auto bytes = static_cast<int64_t>(plan.ByteSizeLong());
  CHECK_NOTHROW(check_plan_size(plan, bytes));
  CHECK_THROWS_WITH(check_plan_size(plan, bytes - 1),
                    mentions(fmt::format("limit of {}", bytes - 1)));
}

TEST_CASE("the slices of all ranks of the largest matrix are refused, and one rank's is given") {
  auto request = message_from<v1::GroupsRequest>(
      "device_matrix { mesh: 'a=512,b=512' } query { layout: '16.a,b' shape: [8192, 4096] }");
  CHECK_THROWS_WITH(answer_groups(request), mentions("limit of 128 MiB"));
  request.set_rank(7);
  CHECK(answer_groups(request).slice_pieces_size() == 16);
}

TEST_CASE("a miswired graph is refused with its place, in a request and in a saved plan") {
  v1::PlanRequest request = two_step_request();
  v1::VerifyRequest saved;
  *saved.mutable_plan() = answer_plan(request);
  v1::Graph& graph = *saved.mutable_plan()->mutable_graph();
  std::string cause;
  SECTION("a cycle") {
    graph.mutable_operators(0)->set_inputs(0, "b");
    cause = R"("b" before any operator writes it: a cycle)";
  }
  SECTION("a dangling name") {
    graph.mutable_operators(1)->set_inputs(0, "z");
    cause = R"(operator "b": there is no tensor "z")";
  }
  SECTION("two operators") {
    graph.mutable_operators(1)->set_name("a");
    cause = R"(two operators are named "a")";
  }
  SECTION("two tensors") {
    graph.mutable_tensors(1)->set_name("x");
    cause = R"(two tensors are named "x")";
  }
  SECTION("NaN") {
    *graph.mutable_operators(0)->add_attributes() =
        message_from<v1::Attribute>("name: 'r' real: nan");
    cause = R"(operator "a": attribute "r" needs a finite value)";
  }
  *request.mutable_model()->mutable_graph() = graph;
  CHECK_THROWS_WITH(answer_plan(request), mentions(cause));
  CHECK_THROWS_WITH(answer_verify(saved), mentions(cause));
}

TEST_CASE("a saved plan's figures are finite, and its lists are not flattened") {
  const v1::Plan plan = answer_plan(two_step_request());
  v1::VerifyRequest request;
  *request.mutable_plan() = plan;
  request.mutable_plan()->mutable_baseline()->set_step_seconds(NAN);
  CHECK_THAT(answer_verify(request).faults().at(0), mentions("baseline"));

  std::string json;
  REQUIRE(google::protobuf::util::MessageToJsonString(plan, &json).ok());
  const std::string shape = R"("shape":[)";
  request.mutable_file()->set_content(json.insert(json.find(shape) + shape.size(), "[1],"));
  CHECK_THROWS_WITH(answer_verify(request), mentions("graph.tensors[0].shape[0] must be"));
}

}  // namespace
}  // namespace shardplan
