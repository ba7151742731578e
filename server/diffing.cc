#include "server/diffing.h"

#include "base/errors.h"

namespace shardplan {

v1::DiffResponse answer_diff(const v1::DiffRequest&, const std::stop_token&) {
  refuse("not built");
}

}  // namespace shardplan
