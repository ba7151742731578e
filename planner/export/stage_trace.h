// The buffers that one micro-batch writes and reads on its way through one stage, and back.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/export/lifetimes.h"
#include "planner/plan/plan.h"

namespace shardplan {

// What all passes of one rank share.
struct TracedRank {
  const Plan& plan;
  Coordinates device;
  std::vector<OperatorId> producers;  // by tensor
  std::map<OperatorId, Rule> rules;   // of the operators that it runs
  Lifetimes lifetimes;

  int64_t elements(TensorId tensor, const Layout& layout) const;
};

class StageTrace {
 public:
  // `label` begins the names of its buffers.
  StageTrace(TracedRank& rank, int stage, std::string label);

  void forward();
  void backward();

 private:
  // A tensor's buffer, or its gradient's. Variables have none, since they are never freed.
  using Buffers = std::map<TensorId, BufferId>;

  struct BlockRun {
    std::vector<std::optional<BufferId>> uses;  // nothing until it is delivered, and once dropped
    std::vector<BufferId> saved_scratch;        // by instruction
  };

  // The buffer that a parameter has in a collective.
  struct Carried {
    TensorId parameter = 0;
    const Step* step = nullptr;
    BufferId buffer = kNoBuffer;
  };

  static BufferId buffer_of(const Buffers& buffers, TensorId id) {
    const auto found = buffers.find(id);
    return found == buffers.end() ? kNoBuffer : found->second;
  }

  const Tensor& tensor(TensorId id) const { return rank_.plan.graph.tensors[id]; }
  bool is_parameter(TensorId id) const { return tensor(id).kind == TensorKind::kParameter; }
  BufferId write(TensorId id, const Layout& layout, std::string_view what = "");
  BufferId write_gradient(TensorId id, const Layout& layout);
  BufferId write_scratch(const Block& block, const Instruction& instruction, bool saved);

  BufferId delivered(int block, int use);
  void gather(int block, BucketPhase phase);
  void join_buckets(const Block& block, BucketPhase phase);
  void run_forward(int block);

  void read_saved(int block, int index);
  BufferId operand_gradient(const Block& block, const Instruction& instruction, int input);
  BufferId added(BufferId sum, BufferId term, TensorId id, const Layout& layout);
  void send_home(const Use& use, BufferId gradient);
  void add_gradients(int block, int index, std::map<int, BufferId>& sums);
  void run_again(int block);
  void run_backward(int block);

  TracedRank& rank_;
  Lifetimes& lifetimes_;
  const Stage& stage_;
  std::vector<SentTensor> received_;
  std::string label_;
  Buffers values_;
  Buffers gradients_;
  std::vector<BlockRun> runs_;
  std::vector<Carried> carried_;  // since buckets were last joined
};

}  // namespace shardplan
