#include "planner/solver/wide/region.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "planner/solver/exact/elimination.h"

namespace shardplan::solver {
namespace {

// Elimination chooses its own order, in which tables may be so many times larger than rehearsed.
// A region that needs still more, or more than this much work, is passed over.
constexpr int kTableLeeway = 64;
constexpr int64_t kMostRegionWork = int64_t{1} << 24;

// Of planning the elimination and laying out its tables.
constexpr int kWorkPerMember = 90;
constexpr int kWorkPerLink = 250;
constexpr int kWorkPerEntry = 4;

}  // namespace

void Region::add_variable(int variable) {
  places_[variable] = count(members_);
  members_.push_back({variable, count(options_)});
}

void Region::add_option(int option) {
  const std::span<const int> listed = options_of(members_.back());
  if (std::ranges::find(listed, option) != listed.end()) return;
  options_.push_back(option);
  ++members_.back().size;
}

std::vector<Change> Region::solve(const PriceSums& prices, int64_t table_limit, Random& random) {
  thin(table_limit, random);
  const Choices best = best_choices(prices, kTableLeeway * table_limit);
  std::vector<Change> changes;
  for (const Member& member : members_) {
    const int option = options_of(member)[member.number == kOutside ? 0 : best[member.number]];
    if (option != walk_.choices()[member.variable]) changes.push_back({member.variable, option});
    places_[member.variable] = kOutside;
  }
  members_.clear();
  options_.clear();
  return changes;
}

// Returns how many have a choice.
int Region::number_members() {
  int numbered = 0;
  for (Member& member : members_) member.number = member.size > 1 ? numbered++ : kOutside;
  return numbered;
}

void Region::thin(int64_t table_limit, Random& random) {
  std::vector<Member*> by_number(number_members());
  thinner_.start(count(by_number));
  for (Member& member : members_) {
    if (member.number == kOutside) continue;
    by_number[member.number] = &member;
    thinner_.add_variable(member.size);
    for (const Arc& arc : walk_.network().arcs[member.variable]) {
      if (const int other = number_of(arc.neighbour); other != kOutside)
        thinner_.add_neighbour(other);
    }
  }
  for (const int held : thinner_.thin(table_limit, random, walk_.budget()))
    by_number[held]->size = 1;
}

size_t Region::entries() const {
  size_t entries = options_.size();
  for (const Member& member : members_) {
    if (member.number == kOutside) continue;
    for (const Arc& arc : walk_.network().arcs[member.variable]) {
      if (number_of(arc.neighbour) < member.number) continue;
      entries += static_cast<size_t>(member.size) * members_[places_[arc.neighbour]].size;
    }
  }
  return entries;
}

// Links to variables without a choice become the member's own costs. costs_ must have the room.
void Region::add_to_model(const Member& member, const PriceSums& prices, Model& model) {
  const Network& network = walk_.network();
  const std::span<const int> options = options_of(member);
  const std::span<const Load> loads = walk_.tariff().loads(member.variable);
  for (const int option : options) {
    const double charge =
        std::clamp(charge_for(option, loads, prices), 0.0, static_cast<double>(kForbidden));
    costs_.push_back(
        add_cost(network.model->costs[member.variable][option], static_cast<Cost>(charge)));
  }
  const std::span<Cost> own = std::span(costs_).last(options.size());
  model.costs.emplace_back(own);

  for (const Arc& arc : network.arcs[member.variable]) {
    const int place = places_[arc.neighbour];
    const int number = number_of(arc.neighbour);
    if (number == kOutside) {
      const int theirs =
          place == kOutside ? walk_.choices()[arc.neighbour] : options_of(members_[place]).front();
      for (int at = 0; at < count(own); ++at)
        own[at] = add_cost(own[at], arc.at(options[at], theirs));
    } else if (number > member.number) {
      const size_t first = costs_.size();
      for (const int option : options) {
        for (const int theirs : options_of(members_[place]))
          costs_.push_back(arc.at(option, theirs));
      }
      model.links.push_back({member.number, number, std::span(costs_).subspan(first)});
    }
  }
  const int64_t lookups = network.degree(member.variable) + count(loads);
  walk_.budget().spend(kWorkPerMember + (lookups * (kWorkPerLookup + (2 * int64_t{member.size}))));
}

// By number, a place in the member's list. Each stays at its first if the region is too wide.
Choices Region::best_choices(const PriceSums& prices, int64_t table_limit) {
  const int variables = number_members();
  costs_.clear();
  costs_.reserve(entries());
  Model model;
  for (const Member& member : members_) {
    if (member.number != kOutside) add_to_model(member, prices, model);
  }
  walk_.budget().spend((int64_t{kWorkPerEntry} * count(costs_)) +
                       (int64_t{kWorkPerLink} * count(model.links)));
  std::optional<BucketTree> tree = plan_buckets(model, table_limit, kMostRegionWork);
  if (!tree) return Choices(variables);
  return Elimination(model, *std::move(tree)).relax(Prices(), walk_.budget()).choices;
}

}  // namespace shardplan::solver
