// The Place call.
#pragma once

#include <stop_token>

#include "shardplan/v1/place.pb.h"

namespace shardplan {

v1::PlaceResponse answer_place(const v1::PlaceRequest& request, const std::stop_token& stop);

}  // namespace shardplan
