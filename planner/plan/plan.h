// The answer: a program per pipeline stage, with all that is needed to run, check or explain it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "device_matrix/groups.h"
#include "device_matrix/halo.h"
#include "device_matrix/reshard.h"
#include "planner/graph/graph.h"
#include "planner/plan/estimate.h"
#include "planner/plan/job.h"
#include "planner/rules/rule.h"

namespace shardplan {

// One tensor, brought into one layout for the operators of a block that want it so.
// A tensor starts in its producer's layout, or in its stored or loaded one. Its gradient must get
// back to that layout without the pending sum, or for a parameter to its `gradient` layout.
struct Use {
  TensorId tensor = 0;
  Layout layout;
  std::vector<Step> forward;
  std::optional<Layout> gradient;  // in which its consumers' gradients add up; none if not needed
  std::vector<Step> backward;
  bool regather = false;  // dropped after forward; backward runs the forward steps again
  bool operator==(const Use&) const = default;
};

struct Operand {
  int use = 0;                 // among its block's uses
  std::vector<Step> backward;  // local steps from this operator's gradient to the use's
  bool operator==(const Operand&) const = default;
};

// An all-reduce inside an operator, such as of the row maxima of a loss over a split vocabulary.
struct Exchange {
  std::string statistic;
  Reduction reduction = Reduction::kSum;
  Pass pass = Pass::kForward;
  AxisSet axes;
  int64_t bytes = 0;
  bool operator==(const Exchange&) const = default;
};

// A windowed dimension of an operator's input 0 that is split. Before the operator runs, the
// devices along its cuts exchange what halos_of says, one dimension after another, so corners need
// no exchange of their own. Backward sends the halos' gradients home, in reverse, and adds them
// there.
struct HaloExchange {
  int dim = 0;
  WindowedSplit split;
  int64_t bytes = 0;  // the most that a device receives or sends; 0 if only the padding differs
  bool operator==(const HaloExchange&) const = default;
};

// Where the samples lie in an input of an operator that sums or averages over them: index i of the
// dimension belongs to sample i / stride % samples.
struct SummedBatch {
  int input = 0;  // the first that has them
  int dim = 0;
  int64_t stride = 1;
  bool operator==(const SummedBatch&) const = default;
};

// Each token goes to the devices that hold the experts it chose, and their answers come back: two
// all-to-alls along the axes that split both tokens and experts, and two more in backward.
struct Dispatch {
  AxisSet axes;
  int64_t bytes = 0;  // what a device has to send in each, its own share included
  bool operator==(const Dispatch&) const = default;
};

// An operator, run by every device on its shards. A device's shapes and index offsets follow from
// the layouts: see held_ranges.
struct Instruction {
  OperatorId op = 0;
  std::vector<Operand> inputs;
  std::vector<Layout> outputs;
  std::vector<HaloExchange> halos;
  std::vector<Exchange> exchanges;
  AxisSet random_axes;  // random streams must differ along these, and agree along all others
  std::optional<SummedBatch> summed_batch;
  std::optional<Dispatch> dispatch;
  bool operator==(const Instruction&) const = default;
};

enum class BucketPhase : uint8_t {
  kGather,    // the uses' forward steps; issued one block ahead
  kRegather,  // the same before backward; issued one block ahead
  kReduce,    // the uses' backward steps; issued after the block's backward
  kSync,      // the parameters' `sync` steps; likewise, in the last micro-batch only
  kUpdate,    // the parameters' `update` steps; before the block's first forward of a step
};

// Like steps of several parameters, sent as one collective.
struct Bucket {
  BucketPhase phase = BucketPhase::kGather;
  StepKind kind = StepKind::kAllGather;
  AxisSet axes;
  std::vector<TensorId> parameters;
  int64_t bytes = 0;
  bool operator==(const Bucket&) const = default;
};

enum class Recompute : uint8_t {
  kNone,
  kSelective,  // attention runs again in backward
  kFull,       // only the block's inputs are kept
};

// A run of operators: the unit of recomputation, of buckets and of pipeline cuts.
struct Block {
  std::string name;
  int repeat = 0;   // it is this one, from 0,
  int repeats = 1;  // of so many consecutive blocks with the same layouts
  Recompute recompute = Recompute::kNone;
  std::vector<Use> uses;
  std::vector<Instruction> instructions;
  std::vector<Bucket> buckets;  // in the order of issue within each phase
  bool operator==(const Block&) const = default;
};

// ZeRO 1 splits `optimizer` over data-parallel axes, ZeRO 2 `gradient` too, ZeRO 3 all three.
struct StoredParameter {
  TensorId tensor = 0;
  Layout stored;
  Layout gradient;  // accumulated over micro-batches, with any sum that can wait still pending
  Layout optimizer;
  std::vector<Step> sync;    // once a step: gradient to optimizer layout
  std::vector<Step> update;  // once a step: new weights from optimizer to stored layout
  int zero = 0;              // the stage that these layouts amount to
  bool operator==(const StoredParameter&) const = default;
};

// An input or a constant, as each device is given it.
struct LoadedTensor {
  TensorId tensor = 0;
  Layout layout;
  bool operator==(const LoadedTensor&) const = default;
};

// An output of the graph. Its steps settle a pending sum. For one without a batch dimension, such
// as the loss, they run once a step, after the micro-batches' values are added.
struct Result {
  TensorId tensor = 0;
  Layout layout;
  std::vector<Step> steps;
  bool operator==(const Result&) const = default;
};

// Each device sends its shard, in the layout that the tensor was written in, to the device with the
// same coordinates in the next stage. A gradient returns in that layout without the pending sum.
struct SentTensor {
  TensorId tensor = 0;
  Layout layout;
  bool operator==(const SentTensor&) const = default;
};

// Stage i runs on the devices at position i % pp of the pipeline axis. It lists the inputs,
// constants and parameters that it reads; the first also lists those that none reads. A parameter
// that several list has the same layouts in each, and its gradients are added up over them once a
// step, in the optimizer layout.
struct Stage {
  std::vector<LoadedTensor> loaded;
  std::vector<StoredParameter> parameters;
  std::vector<Block> blocks;
  std::vector<Result> results;    // in the last stage
  std::vector<SentTensor> sends;  // all that is written up to here and read later
  bool operator==(const Stage&) const = default;
};

// The axes that one kind of parallelism runs on, major first: "dp" may be replica.shard.ep.
// Roles share no axis, except that "ep" is the last of "dp".
struct AxisRole {
  std::string name;
  std::vector<AxisId> axes;
  bool operator==(const AxisRole&) const = default;
};

// A plan in the usual words. For a classic plan, `estimate` with these gives the same plan.
struct Degrees {
  int64_t dp = 1;
  int64_t tp = 1;
  int64_t cp = 1;
  int64_t ep = 1;
  int64_t pp = 1;
  int64_t virtual_stages = 1;
  int64_t shard_degree = 1;  // the part of dp that ZeRO splits over, besides cp
  int64_t micro_batch = 1;   // samples per data-parallel rank
  std::optional<int> zero;   // nothing if parameters differ
  bool sequence_parallel = false;
  std::optional<Recompute> recompute;  // nothing if blocks differ
  bool operator==(const Degrees&) const = default;
};

// The fastest classic layout within the pins that fits.
struct Baseline {
  Degrees degrees;
  double step_seconds = 0;
  int64_t peak_memory_bytes = 0;
  bool operator==(const Baseline&) const = default;
};

// How near the layouts are to the best, in the problem that the solver chose them by: an additive
// cost, on this mesh and micro-batch, over the candidate layouts.
struct Proof {
  int64_t cost = 0;         // of the plan's layouts, in the problem's units
  int64_t lower_bound = 0;  // no layouts in the problem cost less
  double seconds_per_unit = 0;
  bool classic_only = false;           // the candidates were narrowed to classic ones
  double traffic_weight = 1;           // the share of the parameters' traffic that counts
  double seconds_per_byte = 0;         // added to the cost for each byte held
  std::optional<int64_t> usage_limit;  // on the bytes that the solver counts, over all stages
  bool operator==(const Proof&) const = default;
};

struct Plan {
  Graph graph;  // in the job's precision, sized for one micro-batch over all data-parallel ranks
  Job job;
  DeviceMatrix device_matrix;  // the pipeline axis first; all stages share the rest
  std::vector<AxisRole> roles;
  Degrees degrees;
  bool classic = false;       // the degrees say all there is to it
  int64_t micro_batches = 1;  // per step; the last may be short of samples
  std::vector<Stage> stages;
  std::vector<Group> groups;  // every device creates all of them, in this order
  Estimate estimate;
  std::optional<Baseline> baseline;
  std::optional<Proof> proof;  // if it was searched for
  std::vector<std::string> warnings;
  bool operator==(const Plan&) const = default;
};

}  // namespace shardplan
