// The parts that several requests share. They throw BadInput.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "device_matrix/device_matrix.h"
#include "planner/cost/cluster.h"
#include "planner/graph/graph.h"
#include "shardplan/v1/groups.pb.h"
#include "shardplan/v1/planning.pb.h"

namespace shardplan {

// What messages call a file.
std::string label_of(const v1::File& file, std::string_view otherwise);

Cluster read_cluster(const v1::ClusterSource& source, std::vector<std::string>* warnings = nullptr);

// One that has at least so many devices.
Cluster read_cluster(const v1::ClusterSource& source, int64_t devices,
                     std::vector<std::string>& warnings);

DeviceMatrix read_matrix_source(const v1::MatrixSource& source);

// Float32 if it is empty.
DType read_precision(const std::string& name);

}  // namespace shardplan
