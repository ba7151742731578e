// Shares nothing with the search, or with the code that makes the lists.
#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "planner/placement/graphs/partition.h"

namespace shardplan::graphs {
namespace {

void require_of_partition(bool holds, std::string_view claim) {
  if (!holds) throw std::logic_error(fmt::format("the partition fails its check: {}", claim));
}

std::vector<int> checked_owners(const Digraph& graph, const Partition& partition) {
  std::vector<int> owners(graph.vertex_count(), -1);
  for (int index = 0; index < std::ssize(partition.parts); ++index) {
    const Part& part = partition.parts[index];
    int64_t in_edges = 0;
    for (const int vertex : part.vertices) {
      require_of_partition(vertex >= 0 && vertex < graph.vertex_count() && owners[vertex] < 0,
                           "no vertex is unknown or in two parts");
      owners[vertex] = index;
      in_edges += graph.sources.length(vertex);
    }
    require_of_partition(in_edges == part.in_edges && in_edges <= partition.capacity,
                         "a part's in-edges are as stated, and within the capacity");
  }
  require_of_partition(std::ranges::count(owners, -1) == 0, "every vertex is in a part");
  return owners;
}

// What each part is sent.
std::vector<std::vector<int>> checked_deliveries(const Partition& partition,
                                                 const std::vector<int>& owners) {
  std::vector<std::vector<int>> deliveries(partition.parts.size());
  for (int sender = 0; sender < std::ssize(partition.parts); ++sender) {
    for (const Send& send : partition.parts[sender].sends) {
      require_of_partition(send.to >= 0 && send.to < std::ssize(deliveries) && send.to != sender,
                           "a list goes to another part");
      for (const int vertex : send.vertices) {
        require_of_partition(vertex >= 0 && vertex < std::ssize(owners) && owners[vertex] == sender,
                             "a part sends only its own vertices");
        deliveries[send.to].push_back(vertex);
      }
    }
  }
  return deliveries;
}

}  // namespace

void check_partition(const Digraph& graph, const Partition& partition) {
  const std::vector<int> owners = checked_owners(graph, partition);
  const std::vector<std::vector<int>> deliveries = checked_deliveries(partition, owners);
  std::vector<int> sent_to(owners.size(), -1);
  std::vector<int> read_by(owners.size(), -1);
  int64_t volume = 0;
  for (int part = 0; part < std::ssize(deliveries); ++part) {
    for (const int vertex : deliveries[part]) {
      require_of_partition(sent_to[vertex] != part, "no value is sent twice");
      sent_to[vertex] = part;
    }
    for (const int vertex : partition.parts[part].vertices) {
      for (const int source : graph.sources[vertex]) {
        require_of_partition(owners[source] == part || sent_to[source] == part,
                             "a part has every value that it reads");
        read_by[source] = part;
      }
    }
    for (const int vertex : deliveries[part]) {
      require_of_partition(read_by[vertex] == part, "every value sent is read");
    }
    volume += std::ssize(deliveries[part]);
  }
  require_of_partition(volume == partition.volume, "the volume is that of the lists");
}

}  // namespace shardplan::graphs
