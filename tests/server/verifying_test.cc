#include "server/verifying.h"

#include "server/plan_messages.h"
#include "server/planning.h"
#include "server/wire.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"

namespace shardplan {
namespace {

v1::Plan spatial_plan() {
  return answer_plan(request_for("convnet.graph.json", R"(pins { tp: 4 dp: 1
      layouts { glob: 'stem' layout: '_,_,tp,_' } })"));
}

v1::Instruction& stem_of(v1::Plan& plan) {
  return *plan.mutable_stages(0)->mutable_blocks(0)->mutable_instructions(0);
}

v1::VerifyResponse verified(const v1::Plan& plan) {
  v1::VerifyRequest request;
  *request.mutable_plan() = plan;
  return answer_verify(request);
}

TEST_CASE("a plan's halos are spelt out, and come back the same") {
  v1::Plan message = spatial_plan();
  const v1::HaloExchange& exchange = stem_of(message).halos().at(0);
  CHECK(to_vector(exchange.axes()) == std::vector<std::string>{"tp"});
  REQUIRE(exchange.shards_size() == 4);
  CHECK(exchange.shards(0).pad_left() == 3);
  CHECK(exchange.shards(1).left() == 3);
  CHECK(exchange.shards(1).right() == 2);
  v1::Plan again = to_message(from_message(message));
  *again.mutable_pins() = message.pins();  // they are the request's, which a Plan does not hold
  CHECK(again.SerializeAsString() == message.SerializeAsString());
}

TEST_CASE("a plan as it was given is valid, and is simulated") {
  const v1::VerifyResponse response = verified(spatial_plan());
  CAPTURE(to_vector(response.faults()));
  CHECK(response.faults().empty());
  CHECK(response.valid());
  CHECK(response.simulation().collectives() > 0);
}

TEST_CASE("a derived field that does not match the plan is a fault") {
  v1::Plan plan = spatial_plan();
  std::string place = "stages[0].blocks[0].instructions[0].";
  SECTION("fingerprint") { plan.set_fingerprint(place = "fingerprint"); }
  SECTION("count") {
    plan.set_parameter_count(1);
    place = "parameter_count";
  }
  SECTION("shard shape") {
    stem_of(plan).mutable_outputs(0)->set_shard_shape(2, 1);
    place += "outputs[0].shard_shape[2]";
  }
  SECTION("halo") {
    stem_of(plan).mutable_halos(0)->mutable_shards()->RemoveLast();
    place += "halos[0].shards[3]";
  }
  const v1::VerifyResponse response = verified(plan);
  CHECK_FALSE(response.valid());
  CHECK(to_vector(response.faults()) == std::vector{place + " does not match the plan's content"});
}

TEST_CASE("a wrong plan fails verification, and never leaves the server") {
  v1::Plan plan = spatial_plan();
  stem_of(plan).clear_halos();
  const v1::VerifyResponse response = verified(plan);
  CHECK_FALSE(response.valid());
  CHECK_THAT(response.faults().at(0), mentions("stem"));
  CHECK_THROWS_WITH(validated_message(from_message(plan)), mentions(response.faults(0)));
  CHECK_THROWS_AS(validated_message(from_message(plan)), std::logic_error);
}

}  // namespace
}  // namespace shardplan
