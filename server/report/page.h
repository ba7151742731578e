// An explanation as a web page.
#pragma once

#include <string>

#include "shardplan/v1/explain.pb.h"

namespace shardplan {

// One HTML file that needs no other and may load none. The explanation is in it as inert JSON,
// which the scripts of this folder draw; parts that the explanation lacks are left out.
std::string report_page(const v1::Explanation& explanation);

}  // namespace shardplan
