#include "server/partitioning.h"

namespace shardplan {

v1::PartitionResponse answer_partition(const v1::PartitionRequest&, const std::stop_token&) {
  return {};
}

}  // namespace shardplan
