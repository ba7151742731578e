#include "server/group_queries.h"

#include <set>

#include "base/errors.h"
#include "device_matrix/groups.h"
#include "server/wire.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

v1::GroupsResponse groups_for(const std::string& matrix, const std::string& query, Rank rank) {
  return answer_groups(message_from<v1::GroupsRequest>(
      fmt::format("device_matrix {{ {} }} query {{ {} }} rank: {}", matrix, query, rank)));
}

TEST_CASE("a group runs along axes by place or by name") {
  CHECK(to_vector(groups_for("sizes: [2, 4]", "along: '0'", 5).ranks()) == Ranks{1, 5});
  CHECK(to_vector(groups_for("mesh: 'a=2,b=2,c=2'", "along: 'a.c'", 2).ranks()) ==
        Ranks{2, 3, 6, 7});
}

TEST_CASE("a tensor map gives the holders of a slice, in the order of the device list") {
  const std::string matrix = "sizes: [4, 2] devices: [10, 3, 2, 9, 11, 100, 1, 0]";
  const auto answer = groups_for(matrix, "tensor_map { entries: [-1, 0] } shape: [6, 5]", 0);
  CHECK(to_vector(answer.ranks()) == Ranks{3, 9, 100, 0});
  CHECK(to_vector(answer.slice_shape()) == Shape{6, 2});
  CHECK(to_vector(answer.slice_offsets()) == Shape{0, 3});
  CHECK_FALSE(answer.fully_split());
  CHECK(groups_for(matrix, "tensor_map { entries: [1, 0] }", 0).fully_split());
}

TEST_CASE("an optimizer shard divides dimension 0 again, in ceiling chunks") {
  const auto answer =
      groups_for("mesh: 'tp=2,dp=4'", "layout: 'tp,_' shape: [10, 3] optimizer_shard_size: 2", 5);
  CHECK(to_vector(answer.shard_group()) == Ranks{4, 5});
  CHECK(to_vector(answer.mirror_group()) == Ranks{5, 7});
  CHECK(to_vector(answer.slice_shape()) == Shape{2, 3});
  CHECK(to_vector(answer.slice_offsets()) == Shape{8, 0});
}

TEST_CASE("a slice in several pieces lists them") {
  const auto answer = groups_for("mesh: 'tp=2'", "layout: '_,3.tp' shape: [4, 12]", 1);
  CHECK(to_vector(answer.slice_shape()) == Shape{4, 6});
  REQUIRE(answer.slice_pieces_size() == 3);
  CHECK(answer.slice_pieces(2).ShortDebugString() == "dim: 1 begin: 10 end: 12");
}

v1::BatchGroupsRequest mixed_batch() {
  return message_from<v1::BatchGroupsRequest>(R"(
      device_matrix { mesh: 'a=2,b=3,c=2' devices: [7, 20, 3, 11, 0, 9, 4, 15, 2, 30, 8, 1] }
      queries { along: 'b' }
      queries { layout: 'a,c' shape: [7, 3] optimizer_shard_size: -1 }
      queries { layout: 'b' shape: [11] optimizer_shard_size: 2 }
      queries { tensor_map { entries: [0] } shape: [9] optimizer_shard_size: 3 }
      queries { layout: 'a.b.c' })");
}

TEST_CASE("a batch agrees with single calls for every rank") {
  const v1::BatchGroupsRequest request = mixed_batch();
  const v1::BatchGroupsResponse batch = answer_batch_groups(request);
  const auto ranks_of = [&](int group) { return to_vector(batch.groups(group).ranks()); };
  v1::GroupsRequest single;
  *single.mutable_device_matrix() = request.device_matrix();
  for (int i = 0; i < request.queries_size(); ++i) {
    *single.mutable_query() = request.queries(i);
    REQUIRE(batch.answers(i).members_size() == 12);
    for (const v1::Member& member : batch.answers(i).members()) {
      single.set_rank(member.rank());
      const v1::GroupsResponse answer = answer_groups(single);
      CHECK(batch.answers(i).fully_split() == answer.fully_split());
      CHECK(ranks_of(member.group()) == to_vector(answer.ranks()));
      CHECK(batch.groups(member.group()).name() == answer.name());
      CHECK(to_vector(member.slice_shape()) == to_vector(answer.slice_shape()));
      CHECK(to_vector(member.slice_offsets()) == to_vector(answer.slice_offsets()));
      if (!single.query().has_optimizer_shard_size()) continue;
      CHECK(ranks_of(member.shard_group()) == to_vector(answer.shard_group()));
      CHECK(ranks_of(member.mirror_group()) == to_vector(answer.mirror_group()));
    }
  }
}

TEST_CASE("a batch lists each group once, in one order for any rank and order of queries") {
  const auto names_in = [](const v1::BatchGroupsResponse& response) {
    return to_vector(response.groups(), [](const v1::Group& group) { return group.name(); });
  };
  v1::BatchGroupsRequest request = mixed_batch();
  const std::vector<std::string> names = names_in(answer_batch_groups(request));
  CHECK(std::set(names.begin(), names.end()).size() == names.size());

  request.mutable_queries()->SwapElements(0, 3);
  request.set_rank(30);
  const v1::BatchGroupsResponse for_one = answer_batch_groups(request);
  CHECK(names_in(for_one) == names);
  REQUIRE(for_one.answers(0).members_size() == 1);
  CHECK(for_one.answers(0).members(0).rank() == 30);
}

TEST_CASE("a faulty query is refused by cause") {
  const auto [matrix, query, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"", "along: '0'", "device matrix"},
      {"sizes: [2, 4]", "", "give an axis"},
      {"sizes: [2, 4]", "along: '2'", "from 0 to 1"},
      {"sizes: [2, 4]", "along: '0' shape: [4]", "needs a tensor map"},
      {"mesh: 'x=4'", "layout: 'x' shape: [0]", "positive"},
      {"mesh: 'x=4'", "layout: '_' optimizer_shard_size: 3", "does not divide"},
      {"mesh: 'x=4'", "layout: '100000.x' shape: [400000]", "pieces"},
  }));
  CHECK_THROWS_WITH(groups_for(matrix, query, 0), mentions(cause));
}

TEST_CASE("a batch names its faulty query, and has a limit") {
  auto request = message_from<v1::BatchGroupsRequest>("device_matrix { sizes: [128, 128] }");
  for (int i = 0; i < 1000; ++i) request.add_queries()->set_along("0");
  CHECK_THROWS_WITH(answer_batch_groups(request), mentions("ask for one rank"));
  request.set_rank(0);
  CHECK(answer_batch_groups(request).groups_size() == 128);
  request.add_queries()->set_along("2");
  CHECK_THROWS_WITH(answer_batch_groups(request), mentions("queries[1000]"));
}

}  // namespace
}  // namespace shardplan
