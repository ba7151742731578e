#include "server/sources.h"

#include "base/printable.h"
#include "base/within.h"
#include "device_matrix/tensor_map.h"
#include "server/job_messages.h"
#include "server/wire.h"

namespace shardplan {
namespace {

constexpr double kBytesPerGigabit = 1e9 / 8;

Cluster read_cluster_source(const v1::ClusterSource& source, std::vector<std::string>* warnings) {
  if (source.has_preset()) return parse_cluster_preset(source.preset());
  if (source.has_cluster()) return from_message(source.cluster());
  if (!source.has_file()) refuse("cluster needs a preset such as h100:2x8, a file or a cluster");
  return within(label_of(source.file(), "cluster"),
                [&] { return parse_cluster_file(source.file().content(), warnings); });
}

}  // namespace

std::string label_of(const v1::File& file, std::string_view otherwise) {
  return printable(file.name().empty() ? otherwise : file.name());
}

Cluster read_cluster(const v1::ClusterSource& source, std::vector<std::string>* warnings) {
  Cluster cluster = read_cluster_source(source, warnings);
  if (source.has_inter_node_gbps()) {
    cluster.between_nodes.bandwidth = source.inter_node_gbps() * kBytesPerGigabit;
    within(fmt::format("inter_node_gbps (--inter-node-gbps) {}", source.inter_node_gbps()),
           [&] { check_cluster(cluster); });
  }
  return cluster;
}

Cluster read_cluster(const v1::ClusterSource& source, int64_t devices,
                     std::vector<std::string>& warnings) {
  Cluster cluster = read_cluster(source, &warnings);
  if (device_count(cluster) < devices) {
    refuse("the cluster has {} devices; give one with at least {}", device_count(cluster), devices);
  }
  return cluster;
}

DeviceMatrix read_matrix_source(const v1::MatrixSource& source) {
  if (source.sizes().empty() == source.mesh().empty()) {
    refuse("give the device matrix either as sizes (--device-matrix) or as a mesh (--mesh)");
  }
  if (source.mesh().empty()) {
    return unnamed_device_matrix(to_vector(source.sizes()), to_vector(source.devices()));
  }
  DeviceMatrix matrix = parse_device_matrix(source.mesh());
  matrix.devices = to_vector(source.devices());
  check_device_matrix(matrix);
  return matrix;
}

DType read_precision(const std::string& name) {
  return name.empty() ? DType::kFloat32 : parse_precision(name);
}

}  // namespace shardplan
