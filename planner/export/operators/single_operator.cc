#include "planner/export/operators/single_operator.h"

#include <algorithm>
#include <numeric>
#include <string>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace shardplan {
namespace {

// The counts of a dimension's factors that make `blocks` contiguous blocks of it: a factor is split
// only once all before it are split to single elements. Nothing if there are none.
std::optional<Shape> counts_in_dim(const SingleOperator& single, const Dim& dim, int64_t blocks) {
  Shape counts;
  int64_t after = shape_of(single.rule, {dim}).front();
  for (const FactorId id : dim) {
    after /= single.rule.factors[id].size;
    const Factor& factor = single.rule.factors[single.leaders[id]];
    const int64_t parts = after == 1 ? blocks : std::gcd(blocks, factor.size);
    const int64_t most = factor.kind == FactorKind::kWhole ? 1 : factor.size;
    if (parts > most || parts < std::min(blocks, factor.size)) return std::nullopt;
    counts.push_back(parts);
    blocks /= parts;
  }
  return blocks == 1 ? std::optional(counts) : std::nullopt;
}

// Reads a strategy a dimension at a time, and remembers which one gave each factor its count.
class CountReader {
 public:
  CountReader(const SingleOperator& single, int64_t devices)
      : single_(single),
        devices_(devices),
        counts_(single.leaders.size(), 1),
        sources_(single.leaders.size()) {}

  void read(int input, int dim, int64_t blocks) {
    const Dim& factors = single_.rule.inputs[input][dim];
    const auto parts = blocks < 1 ? std::nullopt : counts_in_dim(single_, factors, blocks);
    const std::string source = fmt::format("{} for dimension {} of input {}", blocks, dim, input);
    if (!parts) fail_count(source, input, dim);
    for (int place = 0; place < count(factors); ++place) {
      const FactorId leader = single_.leaders[factors[place]];
      if (sources_[leader].empty()) {
        sources_[leader] = source;
        counts_[leader] = (*parts)[place];
      } else if (counts_[leader] != (*parts)[place]) {
        call_of(single_).fail(
            "the strategy has {} but {}; under the rule {} these share a factor, so split it alike",
            sources_[leader], source, to_text(single_.rule));
      }
    }
  }

  const FactorCounts& counts() const { return counts_; }

 private:
  [[noreturn]] void fail_count(std::string_view source, int input, int dim) const {
    std::vector<int64_t> possible = divisors(devices_);
    std::erase_if(possible, [&](int64_t blocks) {
      return !counts_in_dim(single_, single_.rule.inputs[input][dim], blocks);
    });
    std::string after_window;
    for (const Slide& slide : single_.rule.slides) {
      if (single_.rule.inputs[input][dim] != Dim{slide.input}) continue;
      after_window = fmt::format(", and {} in the output", single_.rule.factors[slide.output].size);
    }
    call_of(single_).fail(
        "the strategy has {}, whose length is {}{}; on {} devices the rule {} allows {}", source,
        single_.inputs[input].shape[dim], after_window, devices_, to_text(single_.rule),
        fmt::join(possible, ", "));
  }

  const SingleOperator& single_;
  int64_t devices_;
  FactorCounts counts_;
  std::vector<std::string> sources_;
};

void check_strategy_form(const Call& call, const SplitCounts& strategy) {
  if (count(strategy) != call.input_count()) {
    call.fail("the strategy has {} lists of counts; give one for each of the {} inputs",
              strategy.size(), call.input_count());
  }
  for (int input = 0; input < call.input_count(); ++input) {
    if (strategy[input].size() == call.shape(input).size()) continue;
    call.fail("the strategy has {} for input {}; give a count for each dimension of {}",
              shape_text(strategy[input]), input, shape_text(call.shape(input)));
  }
}

void check_fills_devices(const Call& call, FactorCounts counts, int64_t devices) {
  std::erase(counts, 1);
  int64_t left = devices;
  for (const int64_t parts : counts) {
    if (left % parts != 0) {
      call.fail("the strategy splits the work {} ways; that must divide the {} devices, as {} do",
                fmt::join(counts, " x "), devices, fmt::join(divisors(devices), ", "));
    }
    left /= parts;
  }
}

}  // namespace

Call call_of(const SingleOperator& single) {
  Call call = {.op = single.op};
  for (const Tensor& input : single.inputs) call.inputs.push_back(&input);
  for (const Tensor& output : single.outputs) call.outputs.push_back(&output);
  return call;
}

FactorCounts factor_counts(const SingleOperator& single, const SplitCounts& strategy,
                           int64_t devices) {
  check_strategy_form(call_of(single), strategy);
  CountReader reader(single, devices);
  for (int input = 0; input < count(strategy); ++input) {
    for (int dim = 0; dim < count(strategy[input]); ++dim) {
      reader.read(input, dim, strategy[input][dim]);
    }
  }
  check_fills_devices(call_of(single), reader.counts(), devices);
  return reader.counts();
}

SplitCounts split_counts(const SingleOperator& single, const FactorCounts& counts) {
  SplitCounts strategy;
  for (const Dims& dims : single.rule.inputs) {
    Shape& blocks = strategy.emplace_back(dims.size(), 1);
    for (int dim = 0; dim < count(dims); ++dim) {
      for (const FactorId factor : dims[dim]) blocks[dim] *= counts[single.leaders[factor]];
    }
  }
  return strategy;
}

}  // namespace shardplan
