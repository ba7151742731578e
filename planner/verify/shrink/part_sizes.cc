#include "planner/verify/shrink/part_sizes.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace shardplan {
namespace {

// A norm over two values has no gradient to speak of, so nothing shrinks below this.
constexpr int64_t kLeastSize = 3;

// Their whole factors are piece counts, kernels, or tied to attributes.
constexpr std::array<std::string_view, 4> kRigidKinds = {"split", "concat", "reshape", "conv"};

// Windows whose inputs and outputs are linked to each other.
struct Chain {
  std::map<int, int64_t> strides;  // by part: the product of the strides since the chain's start
  bool rigid = false;
};

void add_operator_demands(const Operator& op, const Rule& rule, const std::vector<Parts>& factors,
                          PartDemands& demands) {
  const bool rigid = std::ranges::count(kRigidKinds, op.kind) > 0;
  for (FactorId factor = 0; factor < count(factors); ++factor) {
    if (rule.factors[factor].kind != FactorKind::kWhole) continue;
    for (const Part& part : factors[factor]) {
      PartDemand& demand = demands[part.id];
      demand.fixed |= rigid || (op.kind == "top_k" && has_factor(rule.outputs[0], factor));
      if (op.kind == "top_k") demand.at_least = std::max(demand.at_least, rule.factors.back().size);
      if (op.kind == "rotary" && part.size % 2 == 0)
        demand.multiple_of = std::lcm(demand.multiple_of, 2);
    }
  }
}

// Each window continues the chain that holds its input, or starts one.
void add_to_chains(const Slide& slide, const Parts& input, const Parts& output,
                   std::vector<Chain>& chains, PartDemands& demands) {
  if (count(input) != 1 || count(output) != 1) {
    for (const Parts* parts : {&input, &output}) {
      for (const Part& part : *parts) demands[part.id].fixed = true;
    }
    return;
  }
  const auto holding = [&](const Part& part) {
    return std::ranges::find_if(chains,
                                [&](const Chain& one) { return one.strides.contains(part.id); });
  };
  if (holding(input[0]) == chains.end()) chains.push_back({{{input[0].id, 1}}});
  Chain& chain = *holding(input[0]);
  const int64_t stride = chain.strides.at(input[0].id) * slide.window.stride;
  if (const auto other = holding(output[0]); other != chains.end()) {
    const bool agrees = &*other == &chain && chain.strides.at(output[0].id) == stride;
    if (!agrees) chain.rigid = other->rigid = true;
  }
  chain.strides.emplace(output[0].id, stride);
  int64_t& least = demands[input[0].id].at_least;
  least = std::max(least, slide.window.span() - std::min<int64_t>(0, slide.window.pad_before));
}

void shrink_chain(const Chain& chain, const PartSizes& original, PartDemands& demands,
                  PartSizes& sizes) {
  int64_t unit = 1;
  for (const auto& [id, stride] : chain.strides) {
    int64_t period = demands[id].multiple_of;
    for (const int64_t parts : demands[id].not_multiple_of) period = std::lcm(period, parts);
    unit = std::lcm(unit, stride * period);
  }
  int64_t units = chain.rigid ? 0 : kMaxTensorElements;
  for (const auto& [id, stride] : chain.strides) {
    const PartDemand& demand = demands[id];
    const int64_t spare = original.at(id) - std::max(demand.at_least, kLeastSize);
    units = std::min(units, demand.fixed ? 0 : std::max<int64_t>(spare, 0) / (unit / stride));
  }
  for (const auto& [id, stride] : chain.strides)
    sizes[id] = original.at(id) - (units * (unit / stride));
}

int64_t least_size(int64_t original, const PartDemand& demand) {
  if (demand.fixed) return original;
  const int64_t least = std::max(demand.at_least, std::min(original, kLeastSize));
  const int64_t size = ceil_div(least, demand.multiple_of) * demand.multiple_of;
  const auto kept_uneven = [&](int64_t candidate) {
    return std::ranges::count_if(demand.not_multiple_of,
                                 [&](int64_t parts) { return candidate % parts != 0; });
  };
  const int64_t next = size + demand.multiple_of;
  return kept_uneven(next) > kept_uneven(size) ? next : size;
}

}  // namespace

PartSizes least_part_sizes(const Graph& graph, std::span<const Rule> rules,
                           const Structure& structure, PartDemands demands) {
  std::vector<Chain> chains;
  for (OperatorId op = 0; op < count(rules); ++op) {
    const std::vector<Parts>& factors = structure.factors[op];
    add_operator_demands(graph.operators[op], rules[op], factors, demands);
    for (const Slide& slide : rules[op].slides) {
      add_to_chains(slide, factors[slide.input], factors[slide.output], chains, demands);
    }
  }
  PartSizes original;
  for (const auto* table : {&structure.dims, &structure.factors}) {
    for (const std::vector<Parts>& lengths : *table) {
      for (const Parts& parts : lengths) {
        for (const Part& part : parts) original[part.id] = part.size;
      }
    }
  }
  PartSizes sizes;
  for (const auto& [id, size] : original) sizes[id] = least_size(size, demands[id]);
  for (const Chain& chain : chains) shrink_chain(chain, original, demands, sizes);
  return sizes;
}

int64_t length_of(const Parts& parts, const PartSizes& sizes) {
  int64_t length = 1;
  for (const Part& part : parts) length *= sizes.at(part.id);
  return length;
}

}  // namespace shardplan
