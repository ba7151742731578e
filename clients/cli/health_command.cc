// shardplan health.
#include "clients/cli/client.h"
#include "clients/cli/commands.h"
#include "clients/cli/files.h"
#include "clients/cli/message_text.h"
#include "server/server.h"

namespace shardplan::cli {

void run_health(const CommonOptions& common) {
  constexpr double kSecondsToAnswer = 5;
  ConnectionOptions server = common.server;
  if (server.address.empty()) server.address = kDefaultAddress;
  if (!server.timeout_seconds)
    server.timeout_seconds = server.wait_seconds.value_or(0) + kSecondsToAnswer;
  const grpc::health::v1::HealthCheckResponse response = Client(server).health();
  if (common.json) print(to_json(response));
  if (response.status() != grpc::health::v1::HealthCheckResponse::SERVING) {
    throw std::runtime_error("the server at " + server.address + " is not serving");
  }
  if (!common.json) print("serving\n");
}

}  // namespace shardplan::cli
