// shardplan.v1.Planner on gRPC's callback API.
#pragma once

#include <memory>

#include "server/server.h"

namespace grpc {
class Service;
}

namespace shardplan {

// Makes up to `workers` plans at once; further calls wait their turn. It must outlive its server.
std::unique_ptr<grpc::Service> make_service(int workers, CallLog log);

}  // namespace shardplan
