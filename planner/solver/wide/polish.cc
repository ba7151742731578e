#include "planner/solver/wide/polish.h"

#include <algorithm>
#include <array>
#include <queue>

namespace shardplan::solver {
namespace {

// What each variable of a region may choose, besides its present option.
struct Recipe {
  Range variables;
  int least_rivals = 0;  // options that the root believes in
  int most_rivals = 0;
  int samples = 0;  // options that other good choices have
};

// From large regions with short lists, which shift whole layers, to small ones with long lists.
constexpr std::array<Recipe, 4> kRecipes = {
    {{.variables = {4, 400}, .samples = 2},
     {.variables = {4, 400}, .least_rivals = 2, .most_rivals = 3},
     {.variables = {4, 400}, .least_rivals = 3, .most_rivals = 6, .samples = 1},
     {.variables = {4, 80}, .least_rivals = 16, .most_rivals = 16}}};

// Many small searches find more than a few large ones.
constexpr Range kRegionTableLimit{400, 6000};
constexpr int kSamplesKept = 24;

// A region is solved at prices that are off by about so many doublings, and now and then at none.
// Far from the true prices it finds the moves that free or spend much memory.
constexpr Range kRegionPriceDoublings{0.15, 3.6};
constexpr double kCrossingPriceDoublings = 0.4;
constexpr int kRegionsPerUnpriced = 12;
// One time in three each point's price varies too, and the fullest gets this share of all on top.
constexpr Range kFullestSurcharge{0.01, 3};

// A region grows through at most about so many links of a variable. One with more links than the
// second number widens every table, and joins one time in so many.
constexpr int kMostLinksFollowed = 20;
constexpr int kMostLinksWelcome = 60;
constexpr int kOddsAgainstHubs = 4;
// Growing by distance, a variable may jump so many places in the queue.
constexpr double kQueueJump = 5;

// A rival's regret is scaled by between this and one more, so that lists vary. The least regret
// makes ties fall by chance too.
constexpr double kLeastRegretFactor = 0.3;
constexpr double kLeastRegret = 1e-3;

}  // namespace

Polisher::Polisher(Walk& walk, Moves& moves, Random& random)
    : walk_(walk),
      moves_(moves),
      random_(random),
      region_(walk),
      samples_{walk.choices()},
      is_reached_(walk.choices().size()) {}

void Polisher::remember(const Choices& sample) {
  if (count(samples_) < kSamplesKept) {
    samples_.push_back(sample);
  } else {
    samples_[random_.below(count(samples_))] = sample;
  }
}

// Outward from `seed`, by distance or along the strongest links.
std::vector<int> Polisher::grow(int seed, int size) {
  const Network& network = walk_.network();
  const bool by_distance = random_.one_in(3);
  std::vector<int> members;
  std::priority_queue<std::pair<double, int>> border;
  border.emplace(0, seed);
  while (!border.empty() && count(members) < size) {
    const int variable = border.top().second;
    border.pop();
    const int links = network.degree(variable);
    const int crowd = variable == seed ? 0 : links;
    if (is_reached_[variable] != 0 ||
        (crowd > kMostLinksWelcome && !random_.one_in(kOddsAgainstHubs)))
      continue;
    is_reached_[variable] = 1;
    members.push_back(variable);
    walk_.budget().spend(3 * kWorkPerLookup * (links + 3));
    for (int link = 0; link < links; ++link) {
      const int neighbour = network.arcs[variable][link].neighbour;
      if (is_reached_[neighbour] != 0 || random_.below(crowd) >= kMostLinksFollowed) continue;
      const double luck = random_.fraction();
      border.emplace(by_distance ? -(count(members) + (kQueueJump * luck))
                                 : network.strengths[variable][link] * luck * luck * luck,
                     neighbour);
    }
  }
  for (const int variable : members) is_reached_[variable] = 0;
  return members;
}

std::vector<double> Polisher::varied_prices(double factor) {
  std::vector<double> prices = walk_.weights();
  if (random_.one_in(3)) {
    const double total = total_of(prices);
    for (double& price : prices) price *= random_.jitter(1);
    if (walk_.overfull()) {
      const auto fullest = std::ranges::max_element(walk_.excess()) - walk_.excess().begin();
      prices[fullest] += total * random_.within(kFullestSurcharge);
    }
  }
  for (double& price : prices) price *= factor;
  return prices;
}

// By the root's beliefs, as they would be after `price_change`.
void Polisher::rank_rivals(int variable, const Root& root, const PriceSums& price_change) {
  const Vertex& vertex = walk_.network().vertices[variable];
  const std::span<const Load> loads = walk_.tariff().loads(variable);
  rivals_.clear();
  for (int option = 0; option < vertex.options; ++option) {
    const double belief =
        static_cast<double>(root.beliefs[vertex.first + option]) * vertex.chains();
    rivals_.emplace_back(belief + charge_for(option, loads, price_change), option);
  }
  const double least = std::ranges::min(rivals_).first;
  rivals_.erase(rivals_.begin() + walk_.choices()[variable]);
  for (auto& [regret, option] : rivals_) {
    regret = (regret - least + kLeastRegret) * (kLeastRegretFactor + random_.fraction());
  }
  walk_.budget().spend(2 * (kWorkPerLookup + count(loads)) * vertex.options);
}

void Polisher::add_best_rivals(int wanted) {
  const auto end = rivals_.begin() + std::min(wanted, count(rivals_));
  std::partial_sort(rivals_.begin(), end, rivals_.end());
  for (auto rival = rivals_.begin(); rival != end; ++rival) region_.add_option(rival->second);
}

// Half of the regions with rivals force their seed to take one, which finds moves that lose at
// these prices, or only win along with changes outside.
void Polisher::search_region(const Root& root) {
  const Recipe& recipe = random_.among(kRecipes);
  const int rivals =
      recipe.least_rivals + random_.below(recipe.most_rivals - recipe.least_rivals + 1);
  const int seed = pick_variable(root, random_);
  const bool forces_seed =
      rivals > 0 && walk_.network().vertices[seed].options > 1 && random_.one_in(2);
  const bool is_unpriced = random_.one_in(kRegionsPerUnpriced);
  const std::vector<double> prices =
      varied_prices(is_unpriced ? 0 : random_.jitter(random_.within(kRegionPriceDoublings)));

  std::vector<double> heeded(prices.size());
  const double heed = random_.one_in(2) ? random_.fraction() : 0;
  std::ranges::transform(prices, walk_.tariff().prices, heeded.begin(),
                         [&](double now, double usual) { return heed * (now - usual); });
  const PriceSums price_change(heeded);
  std::vector<const Choices*> samples(recipe.samples);
  for (const Choices*& sample : samples) sample = &random_.among(samples_);

  for (const int variable : grow(seed, static_cast<int>(random_.within(recipe.variables)))) {
    region_.add_variable(variable);
    if (rivals > 0) rank_rivals(variable, root, price_change);
    if (variable == seed && forces_seed) {
      std::ranges::sort(rivals_);
      const auto rank = static_cast<int>(random_.within({1, count(rivals_) + 1.0}));
      region_.add_option(rivals_[std::min(rank, count(rivals_)) - 1].second);
      continue;
    }
    region_.add_option(walk_.choices()[variable]);
    if (rivals > 0) add_best_rivals(rivals);
    for (const Choices* sample : samples) region_.add_option((*sample)[variable]);
  }
  solve(prices);
}

void Polisher::cross(const Choices& partner) {
  const Choices& sample = random_.among(samples_);
  for (int variable = 0; variable < count(partner); ++variable) {
    const int own = walk_.choices()[variable];
    if (own == partner[variable] && own == sample[variable]) continue;
    region_.add_variable(variable);
    for (const int option : {own, partner[variable], sample[variable]}) region_.add_option(option);
  }
  walk_.budget().spend(kWorkPerLookup * count(partner));
  solve(varied_prices(random_.jitter(kCrossingPriceDoublings)));
}

void Polisher::solve(const std::vector<double>& prices) {
  const auto table_limit = static_cast<int64_t>(random_.within(kRegionTableLimit));
  moves_.propose(walk_, region_.solve(PriceSums(prices), table_limit, random_));
}

void Polisher::try_singles(double factor) {
  const Network& network = walk_.network();
  const PriceSums prices(walk_.weights());
  std::vector<double> sums;
  for (int variable = 0; variable < network.variables(); ++variable) {
    const std::span<const Load> loads = walk_.tariff().loads(variable);
    sums.clear();
    for (const Cost cost : network.model->costs[variable]) {
      sums.push_back(static_cast<double>(cost) + (factor * charge_for(count(sums), loads, prices)));
    }
    for (const Arc& arc : network.arcs[variable]) {
      const int theirs = walk_.choices()[arc.neighbour];
      for (int option = 0; option < count(sums); ++option)
        sums[option] += static_cast<double>(arc.at(option, theirs));
    }
    walk_.budget().spend(2 * int64_t{count(sums)} * (1 + network.degree(variable) + count(loads)));
    const int best = static_cast<int>(std::ranges::min_element(sums) - sums.begin());
    if (sums[best] < sums[walk_.choices()[variable]]) moves_.propose(walk_, {{{variable, best}}});
  }
}

}  // namespace shardplan::solver
