// What a piece of work comes to. It never changes, so callers and the cache share it.
#pragma once

#include <functional>
#include <memory>

#include <grpcpp/support/status.h>

#include "server/bytes.h"

namespace shardplan {

class RankViews;

struct Answer {
  grpc::Status status;
  Bytes response;
  std::shared_ptr<const RankViews> views;  // of a plan
  bool is_repeatable = true;               // the same request would get it again
};

// The one place where the core's errors become statuses.
Answer answer_or_failure(const std::function<Answer()>& work);

// About how much memory it holds.
size_t size_of(const Answer& answer);

}  // namespace shardplan
