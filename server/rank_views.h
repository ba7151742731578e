// A plan, kept so that any rank's view of it is quick to write.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "device_matrix/layout.h"
#include "server/answer.h"
#include "shardplan/v1/rank_view.pb.h"

namespace shardplan {

class RankViews {
 public:
  // `programs` are the plan's stages, as bytes.
  RankViews(const v1::Plan& plan, std::vector<Bytes> programs);

  // A RankView. Throws BadInput for a rank that the plan does not have.
  Bytes view(Rank rank, bool with_programs) const;

  // About how much memory it holds, besides the programs.
  size_t size() const;

 private:
  // What the ranks at one position of the pipeline have in common.
  struct Position {
    v1::RankView view;
    std::vector<Layout> layouts;  // of the view's parameters
  };

  void add_parameters(const v1::Plan& plan);

  DeviceMatrix matrix_;
  std::vector<Position> positions_;
  std::vector<v1::Group> groups_;
  std::vector<std::pair<Rank, int>> memberships_;  // ranks and their groups, sorted
  std::vector<Bytes> programs_;
};

// The whole plan as the response, with its views, which share the bytes of its stages.
Answer answer_with_views(v1::Plan plan);

}  // namespace shardplan
