#include "server/explaining.h"

#include "base/errors.h"

namespace shardplan {

v1::Explanation answer_explain(const v1::ExplainRequest&, const std::stop_token&) {
  refuse("not built");
}

}  // namespace shardplan
