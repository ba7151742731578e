#include "server/repricing.h"

#include <algorithm>

#include "server/planning.h"
#include "server/saved_plan.h"
#include "server/server.h"
#include "server/wire.h"

namespace shardplan {

v1::Plan answer_reprice(const v1::RepriceRequest& request, const std::stop_token& stop) {
  SavedPlan saved = saved_plan_of(request, stop);
  reprice(
      saved, request.cluster(),
      request.has_memory_limit_bytes() ? std::optional(request.memory_limit_bytes()) : std::nullopt,
      stop);
  std::ranges::move(saved.notes, std::back_inserter(saved.plan.warnings));
  v1::Plan answer = validated_message(saved.plan, stop);
  if (saved.pins.ByteSizeLong() > 0) *answer.mutable_pins() = saved.pins;
  fill(answer.mutable_batch_dims(), saved.batch_dims);
  check_plan_size(answer, kMaxMessageBytes);
  return answer;
}

}  // namespace shardplan
