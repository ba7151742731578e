#include "planner/verify/validator/factors.h"

#include <algorithm>
#include <span>

namespace shardplan {
namespace {

// One dimension of one operand.
struct Sighting {
  const Dim* factors = nullptr;
  const Layout* layout = nullptr;
  int dim = 0;
  std::string_view side;  // "input" or "output"
  int operand = 0;
};

struct FactorReading {
  Cuts cuts;
  const Sighting* seen_in = nullptr;
};

// Dimensions of one factor come first, since they leave no doubt.
std::vector<Sighting> sightings_in(const Rule& rule, const Block& block,
                                   const Instruction& instruction) {
  std::vector<Sighting> sightings;
  const auto add = [&](const Dims& dims, const Layout& layout, std::string_view side, int operand) {
    for (int dim = 0; dim < count(dims); ++dim) {
      sightings.push_back({&dims[dim], &layout, dim, side, operand});
    }
  };
  for (int input = 0; input < count(rule.inputs); ++input) {
    add(rule.inputs[input], block.uses[instruction.inputs[input].use].layout, "input", input);
  }
  for (int output = 0; output < count(rule.outputs); ++output) {
    add(rule.outputs[output], instruction.outputs[output], "output", output);
  }
  std::ranges::stable_partition(sightings,
                                [](const Sighting& one) { return count(*one.factors) <= 1; });
  return sightings;
}

// Deals the cuts of a compound dimension to its factors, major first.
class CutDealer {
 public:
  CutDealer(const Rule& rule, const Dim& factors, std::span<const FactorReading> known)
      : rule_(rule), factors_(factors), known_(known), dealt_(factors.size()), left_(size_at(0)) {}

  // Nothing if the shards are not products of pieces of the factors.
  std::optional<std::vector<Cuts>> deal(const Cuts& cuts) && {
    for (const Cut& cut : cuts) {
      if (!(cut.is_local() ? deal_local(cut.parts) : deal_along_axis(cut))) return std::nullopt;
    }
    return std::move(dealt_);
  }

 private:
  int64_t size_at(int place) const { return rule_.factors[factors_[place]].size; }
  bool at_last() const { return place_ + 1 == count(factors_); }
  void advance() { left_ = size_at(++place_); }

  // A local cut may keep all that is left of several factors, and a part of the next.
  bool deal_local(int64_t parts) {
    while (!at_last() && parts % left_ == 0) {
      parts /= left_;
      advance();
      if (parts == 1) return true;
    }
    if (left_ % parts != 0) return false;
    dealt_[place_].push_back({.parts = parts});
    left_ /= parts;
    return true;
  }

  // A factor that is down to 1 takes a further cut only if another operand says so. Ceiling chunks
  // of a factor are those of the dimension only if nothing lies inside the factor.
  bool deal_along_axis(const Cut& cut) {
    while (left_ == 1 && !at_last() &&
           known_[factors_[place_]].cuts.size() <= dealt_[place_].size()) {
      advance();
    }
    for (int inner = place_ + 1; left_ % cut.parts != 0 && inner < count(factors_); ++inner) {
      if (size_at(inner) > 1) return false;
    }
    dealt_[place_].push_back(cut);
    left_ = ceil_div(left_, cut.parts);
    return true;
  }

  const Rule& rule_;
  const Dim& factors_;
  std::span<const FactorReading> known_;
  std::vector<Cuts> dealt_;
  int place_ = 0;
  int64_t left_;  // of the factor at `place_`, in each piece
};

class FactorCheck {
 public:
  FactorCheck(Inspection& inspection, const FaultPlace& place, const Rule& rule)
      : inspection_(inspection), place_(place), rule_(rule), readings_(rule.factors.size()) {}

  bool read(const Sighting& sighting) {
    const Dim& factors = *sighting.factors;
    const Cuts& cuts = sighting.layout->dims[sighting.dim];
    if (factors.empty()) return cuts.empty() || reject(sighting, "broadcasts, so it must be whole");
    if (count(factors) == 1) return agree(sighting, factors.front(), cuts);
    const std::optional<std::vector<Cuts>> dealt = CutDealer(rule_, factors, readings_).deal(cuts);
    if (!dealt) return reject(sighting, "has a cut that falls across its factors, or inside one");
    for (int index = 0; index < count(factors); ++index) {
      if (!agree(sighting, factors[index], (*dealt)[index])) return false;
    }
    return true;
  }

  // A window's input is cut as its output is. Apart from that, an axis divides one factor, or
  // the experts and their tokens.
  bool fit_together() {
    for (const Slide& slide : rule_.slides) {
      const FactorReading& input = readings_[slide.input];
      if (std::ranges::any_of(input.cuts, &Cut::is_local)) {
        return reject(*input.seen_in, "is windowed, so it can have no local cut");
      }
      if (!agree(*input.seen_in, slide.output, input.cuts)) return false;
    }
    AxisSet taken;
    for (FactorId factor = 0; factor < count(readings_); ++factor) {
      if (rule_.factors[factor].kind == FactorKind::kWindowed) continue;
      AxisSet axes = split_axes(readings_[factor].cuts);
      if (rule_.factors[factor].counts_experts) axes = axes - token_axes();
      if (!(axes & taken).empty()) {
        return reject(*readings_[factor].seen_in,
                      fmt::format("is cut along {}, which already cuts another factor",
                                  inspection_.text(axes & taken)));
      }
      taken |= axes;
    }
    return true;
  }

  std::vector<Cuts> cuts() && {
    std::vector<Cuts> all;
    all.reserve(readings_.size());
    for (FactorReading& reading : readings_) all.push_back(std::move(reading.cuts));
    return all;
  }

 private:
  AxisSet token_axes() const {
    AxisSet axes;
    for (const Dim& dim : rule_.outputs.front()) {
      for (const FactorId factor : dim) axes |= split_axes(readings_[factor].cuts);
    }
    return axes;
  }

  bool agree(const Sighting& sighting, FactorId factor, const Cuts& cuts) {
    const Factor& facts = rule_.factors[factor];
    if (facts.kind == FactorKind::kWhole && !cuts.empty()) {
      return reject(sighting, fmt::format("cuts a factor of {} that must be whole", facts.size));
    }
    FactorReading& reading = readings_[factor];
    if (reading.seen_in == nullptr) reading = {cuts, &sighting};
    if (reading.cuts == cuts) return true;
    const Sighting& first = *reading.seen_in;
    return reject(sighting,
                  fmt::format("cuts a factor of {} as {}, but {} {} in {} has it as {}", facts.size,
                              inspection_.text(cuts), first.side, first.operand,
                              inspection_.text(*first.layout), inspection_.text(reading.cuts)));
  }

  bool reject(const Sighting& sighting, std::string_view why) {
    inspection_.fault(place_.at(sighting.side, sighting.operand),
                      "dimension {} of {} {}; the rule is {}", sighting.dim,
                      inspection_.text(*sighting.layout), why, to_text(rule_));
    return false;
  }

  Inspection& inspection_;
  FaultPlace place_;
  const Rule& rule_;
  std::vector<FactorReading> readings_;
};

}  // namespace

std::optional<std::vector<Cuts>> check_factor_cuts(Inspection& inspection, const Block& block,
                                                   const Instruction& instruction,
                                                   const Rule& rule) {
  const std::vector<Sighting> sightings = sightings_in(rule, block, instruction);
  FactorCheck check(inspection, inspection.operator_place(instruction.op, &block), rule);
  for (const Sighting& sighting : sightings) {
    if (!check.read(sighting)) return std::nullopt;
  }
  if (!check.fit_together()) return std::nullopt;
  return std::move(check).cuts();
}

}  // namespace shardplan
