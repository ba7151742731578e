#include "server/placing.h"

namespace shardplan {

v1::PlaceResponse answer_place(const v1::PlaceRequest&, const std::stop_token&) { return {}; }

}  // namespace shardplan
