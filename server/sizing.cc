#include "server/sizing.h"

#include "base/errors.h"

namespace shardplan {

v1::SizeResponse answer_size(const v1::SizeRequest&, const std::stop_token&) {
  refuse("not built");
}

}  // namespace shardplan
