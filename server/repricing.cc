#include "server/repricing.h"

#include "base/errors.h"

namespace shardplan {

v1::Plan answer_reprice(const v1::RepriceRequest&, const std::stop_token&) { refuse("not built"); }

}  // namespace shardplan
