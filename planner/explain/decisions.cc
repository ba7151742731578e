#include "planner/explain/decisions.h"

#include "base/errors.h"

namespace shardplan {

Decisions decisions_of(const Plan&, const std::stop_token&) { refuse("not built"); }

Plan repriced(const Plan&, const Job&, const std::stop_token&) { refuse("not built"); }

}  // namespace shardplan
