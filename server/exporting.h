// The Export call.
#pragma once

#include <stop_token>

#include "shardplan/v1/export.pb.h"

namespace shardplan {

v1::ExportResponse answer_export(const v1::ExportRequest& request, const std::stop_token& stop);

}  // namespace shardplan
