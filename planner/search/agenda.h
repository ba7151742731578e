// What a search has yet to look into, the most promising first.
//
// A large cluster has thousands of meshes, and pricing one takes milliseconds. So bounds come in
// three steps, each worked out only while the step before leaves hope: for a family of meshes that
// split a sample alike, for a mesh, and for each micro-batch on it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <variant>
#include <vector>

#include "planner/search/meshes.h"
#include "planner/search/setting_search.h"

namespace shardplan {

// Meshes with the same tp, cp and ep.
struct FamilyLead {
  std::vector<MeshShape> shapes;
  std::vector<int>
      successors;  // the families with a multiple of its tp, which lose more to traffic
};

struct MeshLead {
  MeshShape shape;
  int64_t shard_degree = 1;
};

struct Task {
  MeshShape shape;
  int64_t shard_degree = 1;
  int64_t micro_batch = 1;
};

struct Lead {
  double bound = 0;  // on the step time of all that it leads to
  std::variant<const FamilyLead*, MeshLead, Task> to;
};

class Agenda {
 public:
  // Throws BadInput if the pins allow no mesh.
  explicit Agenda(const Subject& subject);

  // Up to `most` leads whose bounds are under `to_beat`. Among equals the earliest added come
  // first.
  std::vector<Lead> take(int most, double to_beat);

  // Likewise, but only from the step nearest to a plan: settings, else meshes, else families.
  std::vector<Lead> take_nearest(int most, double to_beat);

  bool has_under(double to_beat) const {
    return !leads_.empty() && leads_.begin()->first < to_beat;
  }
  void add(const std::vector<Lead>& leads);
  int size() const { return count(leads_); }

  // A family's or a mesh's further leads. Calls may run in parallel. Throws BadInput if a mesh does
  // not suit the pins.
  std::vector<Lead> follow(const Lead& lead, Effort& effort) const;

 private:
  std::vector<Lead> leads_of(const FamilyLead& family, Effort& effort) const;
  std::vector<Lead> leads_of(MeshLead mesh, Effort& effort) const;

  const Subject& subject_;
  std::vector<FamilyLead> families_;
  std::multimap<double, Lead> leads_;
};

// Throws BadInput if the setting does not suit the pins.
std::unique_ptr<SettingSearch> open_task(const Subject& subject, const Task& task, Effort& effort);

}  // namespace shardplan
