#include "planner/graph/repeats.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/errors.h"
#include "base/hash.h"

namespace shardplan {
namespace {

// Bounds on the effort. What they miss is planned unfolded: more slowly, but as well.
constexpr int kLookBack = 4;       // earlier equal operators whose distance suggests a period
constexpr int kPeriodsTried = 16;  // the most often suggested
constexpr int kStartsTried = 256;  // rotations of a block
constexpr int kKindsOfBlock = 12;  // found one after another, in the gaps that others leave

uint64_t hash_of(const Graph& graph, const Operator& op) {
  uint64_t hash = std::hash<std::string>()(op.kind);
  const auto add_all = [&](const std::vector<int64_t>& numbers) {
    for (const int64_t number : numbers) hash = mix(hash, number);
  };
  for (const auto& [name, value] : op.attributes) {
    if (const auto* integer = std::get_if<int64_t>(&value)) hash = mix(hash, *integer);
    if (const auto* real = std::get_if<double>(&value))
      hash = mix(hash, std::hash<double>()(*real));
    if (const auto* text = std::get_if<std::string>(&value)) {
      hash = mix(hash, std::hash<std::string>()(*text));
    }
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) add_all(*list);
  }
  for (const TensorId input : op.inputs) add_all(graph.tensors[input].shape);
  for (const TensorId output : op.outputs) add_all(graph.tensors[output].shape);
  return hash;
}

// Equal numbers for operators that are equal apart from names and wiring.
std::vector<int> signatures(const Graph& graph, std::span<const int> marks,
                            const std::stop_token& stop) {
  const auto traits = [&](TensorId id) {
    const Tensor& tensor = graph.tensors[id];
    return std::pair(std::tie(tensor.shape, tensor.dtype, tensor.kind, tensor.needs_gradient,
                              tensor.batch_dim, tensor.sequence_dim),
                     marks.empty() ? 0 : marks[id]);
  };
  const auto alike = [&](const Operator& a, const Operator& b) {
    return a.kind == b.kind && a.attributes == b.attributes &&
           std::ranges::equal(a.inputs, b.inputs, {}, traits, traits) &&
           std::ranges::equal(a.outputs, b.outputs, {}, traits, traits);
  };
  std::unordered_multimap<uint64_t, OperatorId> firsts;
  std::vector<int> signature;
  for (const Operator& op : graph.operators) {
    throw_if_stopped(stop);
    const uint64_t hash = hash_of(graph, op);
    const auto [begin, end] = firsts.equal_range(hash);
    auto first = std::find_if(
        begin, end, [&](const auto& entry) { return alike(graph.operators[entry.second], op); });
    if (first == end) first = firsts.emplace(hash, count(signature));
    signature.push_back(first->second);
  }
  return signature;
}

// Where an operand comes from, as seen from inside a block.
struct Wire {
  enum class From : uint8_t { kThisBlock, kPreviousBlock, kOwnTensor, kOutside };
  From from = From::kOutside;
  int where = 0;  // an operator's place in the block, or the outside tensor
  int slot = 0;   // which of that operator's outputs or inputs
  bool operator==(const Wire&) const = default;
};

class RepeatFinder {
 public:
  RepeatFinder(const Graph& graph, std::span<const int> marks, const std::stop_token& stop)
      : graph_(graph),
        stop_(stop),
        signatures_(signatures(graph, marks, stop)),
        lives_(lifetimes(graph)) {}

  // Takes the period that saves the most operators, then looks into the gaps.
  void find(OperatorId begin, OperatorId end, int depth, std::vector<Run>& found) const {
    if (depth == kKindsOfBlock) return;
    throw_if_stopped(stop_);
    std::vector<Run> best;
    for (const int period : likely_periods(begin, end)) {
      if (end - begin - period <= saved(best)) continue;
      std::vector<Run> runs = runs_with(period, begin, end);
      if (saved(runs) > saved(best)) best = std::move(runs);
    }
    for (const Run& run : best) {
      find(begin, run.begin, depth + 1, found);
      found.push_back(run);
      begin = run.end();
    }
    if (!best.empty()) find(begin, end, depth + 1, found);
  }

 private:
  static int saved(const std::vector<Run>& runs) {
    int operators = 0;
    for (const Run& run : runs) operators += run.length * (run.repeats - 1);
    return operators;
  }

  std::vector<int> likely_periods(OperatorId begin, OperatorId end) const {
    std::unordered_map<int, std::vector<OperatorId>> places;
    std::map<int, int> votes;
    for (OperatorId op = begin; op < end; ++op) {
      std::vector<OperatorId>& earlier = places[signatures_[op]];
      for (int back = 1; back <= std::min(kLookBack, count(earlier)); ++back) {
        ++votes[op - earlier.end()[-back]];
      }
      earlier.push_back(op);
    }
    std::vector<int> periods;
    periods.reserve(votes.size());
    for (const auto& [period, voters] : votes) periods.push_back(period);
    std::ranges::stable_sort(periods, std::greater(), [&](int period) { return votes[period]; });
    periods.resize(std::min(count(periods), kPeriodsTried));
    std::ranges::sort(periods);
    return periods;
  }

  std::vector<Run> runs_with(int period, OperatorId begin, OperatorId end) const {
    std::vector<Run> runs;
    OperatorId alike_end = begin;
    while (begin + (2 * period) <= end) {
      alike_end = std::max(alike_end, begin + period);
      while (alike_end < end && signatures_[alike_end] == signatures_[alike_end - period]) {
        ++alike_end;
      }
      if (alike_end - begin < 2 * period) {
        begin = ++alike_end - period;
        continue;
      }
      const Run run = best_rotation(period, begin, alike_end);
      if (run.repeats > 1) runs.push_back(run);
      begin = run.end();
    }
    return runs;
  }

  // Among the starts that leave room for the most repeats, the one where least crosses between
  // blocks. One block long if the wiring does not repeat.
  Run best_rotation(int period, OperatorId begin, OperatorId end) const {
    Run best = {begin, period, 1};
    std::optional<int> fewest;
    const int slack = std::min((end - begin) % period, kStartsTried);
    for (OperatorId start = begin; start <= begin + slack; ++start) {
      throw_if_stopped(stop_);
      const Run run = {start, period, 2};
      if (!has_two_matrices(run) || !continues(run, 1)) continue;
      const int crossing = tensors_leaving(run);
      if (fewest && crossing >= *fewest) continue;
      fewest = crossing;
      best = run;
    }
    while (fewest && best.end() + period <= end && continues(best, best.repeats)) ++best.repeats;
    return best;
  }

  Wire wire(const Run& run, int repeat, int place, int input) const {
    const OperatorId begin = run.begin + (repeat * run.length);
    const TensorId id = graph_.operators[begin + place].inputs[input];
    const Lifetime& life = lives_[id];
    const auto slot = [&](const std::vector<TensorId>& operands) {
      return static_cast<int>(std::ranges::find(operands, id) - operands.begin());
    };
    if (life.written >= std::max(run.begin, begin - run.length)) {
      return {life.written >= begin ? Wire::From::kThisBlock : Wire::From::kPreviousBlock,
              (life.written - run.begin) % run.length,
              slot(graph_.operators[life.written].outputs)};
    }
    if (life.written == kNoOperator && life.first_read >= begin &&
        life.last_read < begin + run.length) {
      return {Wire::From::kOwnTensor, life.first_read - begin,
              slot(graph_.operators[life.first_read].inputs)};
    }
    return {Wire::From::kOutside, id};
  }

  // Whether block `repeat` is wired as the one before it, and is the last to read that one.
  bool continues(const Run& run, int repeat) const {
    const OperatorId previous = run.begin + ((repeat - 1) * run.length);
    for (int place = 0; place < run.length; ++place) {
      const Operator& op = graph_.operators[previous + place];
      for (const TensorId output : op.outputs) {
        if (lives_[output].last_read >= previous + (2 * run.length)) return false;
      }
      for (int input = 0; input < count(op.inputs); ++input) {
        const Wire before = wire(run, repeat - 1, place, input);
        const Wire now = wire(run, repeat, place, input);
        const bool enters = repeat == 1 && before.from == Wire::From::kOutside &&
                            now.from == Wire::From::kPreviousBlock;
        if (before != now && !enters) return false;
      }
    }
    return true;
  }

  bool has_two_matrices(const Run& run) const {
    int matrices = 0;
    for (OperatorId op = run.begin; op < run.begin + run.length && matrices < 2; ++op) {
      for (const TensorId input : graph_.operators[op].inputs) {
        const Tensor& tensor = graph_.tensors[input];
        if (tensor.kind == TensorKind::kParameter && count(tensor.shape) > 1) ++matrices;
      }
    }
    return matrices >= 2;
  }

  int tensors_leaving(const Run& run) const {
    int leaving = 0;
    for (OperatorId op = run.begin; op < run.begin + run.length; ++op) {
      for (const TensorId output : graph_.operators[op].outputs) {
        if (lives_[output].last_read >= run.begin + run.length) ++leaving;
      }
    }
    return leaving;
  }

  const Graph& graph_;
  const std::stop_token& stop_;
  std::vector<int> signatures_;
  std::vector<Lifetime> lives_;
};

}  // namespace

std::vector<Run> find_repeats(const Graph& graph, std::span<const int> marks,
                              const std::stop_token& stop) {
  std::vector<Run> runs;
  RepeatFinder(graph, marks, stop).find(0, count(graph.operators), 0, runs);
  return runs;
}

std::vector<Lifetime> lifetimes(const Graph& graph) {
  std::vector<Lifetime> lives(graph.tensors.size());
  for (OperatorId op = 0; op < count(graph.operators); ++op) {
    for (const TensorId output : graph.operators[op].outputs) lives[output].written = op;
    for (const TensorId input : graph.operators[op].inputs) {
      if (lives[input].first_read == kNoOperator) lives[input].first_read = op;
      lives[input].last_read = op;
    }
  }
  for (const TensorId output : graph.outputs) lives[output].last_read = count(graph.operators);
  return lives;
}

}  // namespace shardplan
