#include "server/allocating.h"

namespace shardplan {

v1::AllocateResponse answer_allocate(const v1::AllocateRequest&, Instant, const std::stop_token&) {
  return {};
}

}  // namespace shardplan
