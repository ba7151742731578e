// Exact search on a region: some variables, each with a short list of options, while all others
// stay as they are.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "planner/solver/wide/thinning.h"
#include "planner/solver/wide/walk.h"

namespace shardplan::solver {

class Region {
 public:
  // `walk` must outlive this.
  explicit Region(const Walk& walk) : walk_(walk), places_(walk.choices().size(), kOutside) {}

  // Adds a variable with no option yet, and options to the variable added last. Repeated options
  // are ignored.
  void add_variable(int variable);
  void add_option(int option);

  // The changes to the walk's choices that give the least cost plus memory at `prices`. Where that
  // would take a table beyond `table_limit`, some variables are held at their first option.
  // Leaves the region empty.
  std::vector<Change> solve(const PriceSums& prices, int64_t table_limit, Random& random);

 private:
  static constexpr int kOutside = -1;

  struct Member {
    int variable = 0;
    int first = 0;  // in options_
    int size = 0;
    int number = kOutside;  // among the members with a choice
  };

  std::span<const int> options_of(const Member& member) const {
    return std::span(options_).subspan(member.first, member.size);
  }
  int number_of(int variable) const {
    return places_[variable] == kOutside ? kOutside : members_[places_[variable]].number;
  }
  int number_members();
  void thin(int64_t table_limit, Random& random);
  size_t entries() const;
  void add_to_model(const Member& member, const PriceSums& prices, Model& model);
  Choices best_choices(const PriceSums& prices, int64_t table_limit);

  const Walk& walk_;
  std::vector<Member> members_;
  std::vector<int> options_;
  std::vector<int> places_;  // by variable, in members_
  Thinner thinner_;
  std::vector<Cost> costs_;  // what the model points into
};

}  // namespace shardplan::solver
