// For each kind of request: the work that it takes, which requests share that, and where it runs.
#pragma once

#include <chrono>

#include "server/calls.h"

namespace shardplan {

// These run on gRPC's threads, so a request that may be large is only hashed here. Its task parses
// it, once for all callers. They may throw BadInput.
struct Desk {
  Scheduler& planning;
  Scheduler& queries;
  const Bytes& request;
  std::chrono::steady_clock::time_point arrival;
};

Order order_plan(const Desk& desk);
Order order_rank_view(const Desk& desk);
Order order_estimate(const Desk& desk);
Order order_explain(const Desk& desk);
Order order_diff(const Desk& desk);
Order order_reprice(const Desk& desk);
Order order_size(const Desk& desk);
Order order_groups(const Desk& desk);
Order order_batch_groups(const Desk& desk);
Order order_operator(const Desk& desk);
Order order_reshard(const Desk& desk);
Order order_verify(const Desk& desk);
Order order_export(const Desk& desk);
Order order_calibrate(const Desk& desk);
Order order_solve(const Desk& desk);
Order order_solve_with_progress(const Desk& desk);
Order order_allocate(const Desk& desk);
Order order_place(const Desk& desk);
Order order_partition(const Desk& desk);

}  // namespace shardplan
