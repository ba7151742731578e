#include "planner/graph/fold.h"

#include <numeric>

#include "base/errors.h"

namespace shardplan {
namespace {

constexpr TensorId kUnfolded = -1;

// A stretch without repeats is cut into pieces of at least this fraction of all parameters.
constexpr int64_t kMostPieces = 12;

// Running totals, with an entry for the place before each operator and one for the end.
struct Profile {
  std::vector<int64_t> parameters;  // elements first read so far
  std::vector<int> crossing;        // activations with a gradient that are alive there
};

Profile profile_of(const Graph& graph, const std::vector<Lifetime>& lives) {
  const size_t places = graph.operators.size() + 1;
  Profile profile = {std::vector<int64_t>(places), std::vector<int>(places + 1)};
  for (TensorId id = 0; id < count(graph.tensors); ++id) {
    const Tensor& tensor = graph.tensors[id];
    const Lifetime& life = lives[id];
    if (life.last_read == kNoOperator) continue;
    if (tensor.kind == TensorKind::kParameter) {
      profile.parameters[life.first_read + 1] += product(tensor.shape);
    } else if (tensor.needs_gradient) {
      ++profile.crossing[life.written + 1];
      --profile.crossing[life.last_read + 1];
    }
  }
  std::partial_sum(profile.parameters.begin(), profile.parameters.end(),
                   profile.parameters.begin());
  std::partial_sum(profile.crossing.begin(), profile.crossing.end(), profile.crossing.begin());
  return profile;
}

void add_stretch(OperatorId begin, OperatorId end, const Profile& profile, std::vector<Run>& runs) {
  const std::vector<int64_t>& read = profile.parameters;
  const int64_t least = (read.back() / kMostPieces) + 1;
  for (OperatorId cut = begin + 1; cut < end; ++cut) {
    const bool before_weights = read[cut + 1] > read[cut];
    if (before_weights && profile.crossing[cut] == 1 && read[cut] - read[begin] >= least &&
        read[end] - read[cut] >= least) {
      runs.push_back({begin, cut - begin, 1});
      begin = cut;
    }
  }
  if (begin < end) runs.push_back({begin, end - begin, 1});
}

std::vector<Run> covering_runs(const Graph& graph, std::span<const int> marks,
                               const std::stop_token& stop) {
  const Profile profile = profile_of(graph, lifetimes(graph));
  std::vector<Run> runs;
  OperatorId covered = 0;
  for (const Run& run : find_repeats(graph, marks, stop)) {
    add_stretch(covered, run.begin, profile, runs);
    runs.push_back(run);
    covered = run.end();
  }
  add_stretch(covered, count(graph.operators), profile, runs);
  return runs;
}

class Folder {
 public:
  explicit Folder(const Graph& graph)
      : graph_(graph), lives_(lifetimes(graph)), stand_ins_(graph.tensors.size(), kUnfolded) {}

  Folding fold(std::span<const Run> runs, const std::stop_token& stop) && {
    folded_.graph.name = graph_.name;
    for (const Run& run : runs) {
      throw_if_stopped(stop);
      add_first_repeat(run);
      for (int repeat = 1; repeat < run.repeats; ++repeat) map_repeat(run, repeat);
    }
    for (const TensorId output : graph_.outputs) folded_.graph.outputs.push_back(stand_in(output));
    for (TensorId id = 0; id < count(graph_.tensors); ++id) stand_in(id);  // those never read
    folded_.copies.resize(folded_.graph.tensors.size());
    for (const TensorId id : stand_ins_) ++folded_.copies[id];
    return {std::move(folded_), std::move(stand_ins_)};
  }

 private:
  TensorId stand_in(TensorId id) {
    if (stand_ins_[id] == kUnfolded) {
      stand_ins_[id] = count(folded_.graph.tensors);
      folded_.graph.tensors.push_back(graph_.tensors[id]);
    }
    return stand_ins_[id];
  }

  void add_first_repeat(const Run& run) {
    const OperatorId begin = count(folded_.graph.operators);
    folded_.segments.push_back({begin, begin + run.length, run.repeats, run.begin});
    for (int place = 0; place < run.length; ++place) {
      Operator op = graph_.operators[run.begin + place];
      for (TensorId& input : op.inputs) input = stand_in(input);
      for (TensorId& output : op.outputs) output = stand_in(output);
      folded_.graph.operators.push_back(std::move(op));
    }
  }

  void map_repeat(const Run& run, int repeat) {
    const OperatorId begin = run.begin + (repeat * run.length);
    for (int place = 0; place < run.length; ++place) {
      const Operator& op = graph_.operators[begin + place];
      const OperatorId model_id = folded_.segments.back().begin + place;
      const Operator& model = folded_.graph.operators[model_id];
      for (int input = 0; input < count(op.inputs); ++input) {
        const TensorId id = op.inputs[input];
        const OperatorId written = lives_[id].written;
        if (stand_ins_[id] == kUnfolded) stand_ins_[id] = model.inputs[input];
        if (repeat == 1 && written >= run.begin && written < begin) {
          folded_.carries.push_back({model_id, input, stand_ins_[id]});
        }
      }
      for (int output = 0; output < count(op.outputs); ++output) {
        stand_ins_[op.outputs[output]] = model.outputs[output];
      }
    }
  }

  const Graph& graph_;
  std::vector<Lifetime> lives_;
  std::vector<TensorId> stand_ins_;
  FoldedGraph folded_;
};

}  // namespace

Folding fold(const Graph& graph, std::span<const int> marks, const std::stop_token& stop) {
  return fold_along(graph, covering_runs(graph, marks, stop), stop);
}

Folding fold_along(const Graph& graph, std::span<const Run> runs, const std::stop_token& stop) {
  return Folder(graph).fold(runs, stop);
}

}  // namespace shardplan
