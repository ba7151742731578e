// Every rank's view, against the whole plan.
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "tests/server/calling.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

template <typename Messages>
std::vector<std::string> serialised(const Messages& messages) {
  return to_vector(messages, [](const auto& message) { return message.SerializeAsString(); });
}

void check_view(const v1::RankView& view, const v1::Plan& plan, int rank, int devices) {
  CHECK(view.fingerprint() == plan.fingerprint());
  int64_t place = 0;
  for (int axis = 0; axis < view.coordinates_size(); ++axis) {
    place = (place * plan.device_matrix().axes(axis).size()) + view.coordinates(axis);
  }
  CHECK(place == rank);

  std::vector<v1::Group> groups = to_vector(plan.groups());
  std::erase_if(
      groups, [&](const v1::Group& group) { return std::ranges::count(group.ranks(), rank) == 0; });
  CHECK(serialised(view.groups()) == serialised(groups));

  const auto pp = static_cast<int>(plan.degrees().pp());
  std::vector<v1::Stage> stages;
  std::map<std::string, std::string> stored;
  for (int stage = rank / (devices / pp); stage < plan.stages_size(); stage += pp) {
    CHECK(view.stages(count(stages)) == stage);
    stages.push_back(plan.stages(stage));
    for (const auto& parameter : stages.back().parameters())
      stored[parameter.tensor()] = parameter.stored();
  }
  CHECK((serialised(view.programs()) == serialised(stages)));
  std::map<std::string, std::string> viewed;
  for (const v1::HeldParameters& held : view.parameters()) {
    for (const std::string& tensor : held.tensors())
      CHECK(viewed.emplace(tensor, held.layout()).second);
  }
  CHECK(viewed == stored);
}

TEST_CASE("each rank's view agrees with the whole plan, and all share one search") {
  constexpr int kDevices = 6;
  const std::string pins = GENERATE("pp: 1 tp: 2", "pp: 3 virtual_stages: 2");
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  v1::ViewPlanRequest request;
  *request.mutable_plan_request() = request_for(
      "gpt2.json",
      "cluster { preset: 'h100:1x6' } job { global_batch: 36 runtime: RUNTIME_MEGATRON } pins { " +
          pins + " }");
  request.set_with_programs(true);
  const auto [status, plan] = call(stub, &Stub::Plan, request.plan_request());
  REQUIRE(status.error_message().empty());

  std::vector<v1::RankView> views;
  for (int rank = 0; rank < kDevices; ++rank) {
    CAPTURE(rank);
    request.set_rank(rank);
    views.push_back(call(stub, &Stub::ViewPlan, request).second);
    check_view(views.back(), plan, rank, kDevices);
  }
  for (const v1::RankView& view : views) {
    REQUIRE(view.has_next_rank() == (plan.degrees().pp() > 1));
    if (!view.has_next_rank()) continue;
    const v1::RankView& next = views.at(view.next_rank());
    CHECK(next.previous_rank() == view.rank());
    CHECK(next.stages(0) == (view.stages(0) + 1) % plan.degrees().pp());
  }
  CHECK(server.load().started_tasks == 1);

  request.set_rank(kDevices);
  CHECK(call(stub, &Stub::ViewPlan, request).first.error_code() == grpc::INVALID_ARGUMENT);
}

TEST_CASE("under full sharding the ranks' uneven shards add up to the model") {
  const Server server({.listen = {"127.0.0.1:0"}});
  Stub stub(channel_to(server));
  v1::ViewPlanRequest request;
  *request.mutable_plan_request() =
      request_for("gpt2.json",
                  "cluster { preset: 'h100:1x7' } job { global_batch: 7 } "
                  "pins { dp: 7 zero: 3 shard_degree: 7 }");
  std::set<int64_t> sizes;
  int64_t total = 0;
  for (int rank = 0; rank < 7; ++rank) {
    request.set_rank(rank);
    const v1::RankView view = call(stub, &Stub::ViewPlan, request).second;
    CHECK(view.programs().empty());
    int64_t size = 0;
    for (const v1::HeldParameters& held : view.parameters()) {
      int64_t elements = held.tensors_size();
      for (const int64_t length : held.shard_shape()) elements *= length;
      size += elements;
    }
    sizes.insert(size);
    total += size;
  }
  CHECK(total == 124'439'808);
  CHECK(sizes.size() > 1);
}

}  // namespace
}  // namespace shardplan
