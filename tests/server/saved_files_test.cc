// Files as people save them give the answer that the plain file does.
#include <algorithm>
#include <array>

#include <google/protobuf/util/json_util.h>

#include "server/planning.h"
#include "server/verifying.h"
#include "server/wire.h"
#include "tests/server/requests.h"
#include "tests/support/catch.h"
#include "tests/support/examples.h"

namespace shardplan {
namespace {

// With a byte-order mark, CRLF, and a key of the user's own.
std::string resaved(const std::string& json) {
  std::string text = "\xEF\xBB\xBF{\r\n\"owner\": {\"team\": [\"vision\"]},";
  for (const char letter : json.substr(json.find('{') + 1)) {
    text += letter == '\n' ? "\r\n" : std::string(1, letter);
  }
  return text;
}

v1::Plan estimate_of_files(const std::string& model, const std::string& cluster) {
  auto request = message_from<v1::PlanRequest>("job { global_batch: 32 }");
  request.mutable_model()->mutable_file()->set_content(model);
  request.mutable_cluster()->mutable_file()->set_content(cluster);
  return answer_estimate(request);
}

const std::string kOwnerIsIgnored = R"(unknown keys are ignored: "owner")";

TEST_CASE("a resaved model and cluster give the same plan, which names the keys ignored") {
  const auto [name, of_model] = GENERATE(table<std::string, std::string>(
      {{"gpt2.json", R"(the model is planned without the config's "owner")"},
       {"mlp.graph.json", kOwnerIsIgnored}}));
  const std::string model = example_text(name);
  const std::string cluster = example_text("cluster.json");
  v1::Plan plan = estimate_of_files(resaved(model), resaved(cluster));
  REQUIRE(plan.warnings_size() >= 2);
  CHECK(std::ranges::is_permutation(std::array{plan.warnings(0), plan.warnings(1)},
                                    std::array{of_model, kOwnerIsIgnored}));
  plan.mutable_warnings()->DeleteSubrange(0, 2);
  CHECK(plan.SerializeAsString() == estimate_of_files(model, cluster).SerializeAsString());
}

TEST_CASE("a resaved plan is as valid, and a warning names the keys ignored") {
  const v1::Plan plan = answer_estimate(request_for("mlp.graph.json"));
  std::string json;
  REQUIRE(google::protobuf::util::MessageToJsonString(plan, &json).ok());
  v1::VerifyRequest request;
  request.mutable_file()->set_content(resaved(json));
  const v1::VerifyResponse response = answer_verify(request);
  CHECK(response.valid());
  CHECK(response.fingerprint() == plan.fingerprint());
  CHECK(std::ranges::count(response.warnings(), kOwnerIsIgnored) == 1);
}

TEST_CASE("a misspelt key of a config gets a suggestion") {
  const std::string cluster = example_text("cluster.json");
  const v1::Plan plan =
      estimate_of_files(R"({"model_type": "gpt2", "n_layer": 1, "n_iner": 64})", cluster);
  CHECK(std::ranges::count(plan.warnings(),
                           R"(the config's "n_iner" is ignored; did you mean "n_inner"?)") == 1);
  CHECK_THROWS_WITH(estimate_of_files(R"({"modeltype": "gpt2"})", cluster),
                    mentions(R"(did you mean "model_type"?)"));
}

}  // namespace
}  // namespace shardplan
