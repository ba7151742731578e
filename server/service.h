// shardplan.v1.Planner on gRPC's callback API.
#pragma once

#include <memory>

#include "server/scheduler.h"

namespace grpc {
class Service;
}

namespace shardplan {

// Searches go to `planning`. Quick questions go to `queries`, so that they never wait behind one.
// Both must outlive the service, and the service its server.
std::unique_ptr<grpc::Service> make_service(Scheduler& planning, Scheduler& queries,
                                            CallObserver observer);

}  // namespace shardplan
