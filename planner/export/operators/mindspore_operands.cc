// The adapter's operands: from a name and some shapes to tensors and a rule.
#include <algorithm>
#include <array>
#include <numeric>

#include "base/text.h"
#include "planner/export/operators/mindspore.h"
#include "planner/export/operators/mindspore_names.h"
#include "planner/rules/catalog.h"
#include "planner/rules/graph_builder.h"

namespace shardplan {
namespace {

// Input 1 of these holds indices.
constexpr std::array<std::string_view, 5> kIndexedKinds = {"gather", "embedding", "embedding_bag",
                                                           "cross_entropy", "rotary"};

// The builder holds it to the limits of any graph's tensors.
Tensor checked_tensor(std::string name, Shape shape, DType dtype) {
  Tensor tensor = {.name = std::move(name), .shape = std::move(shape), .dtype = dtype};
  tensor.kind = TensorKind::kParameter;
  tensor.needs_gradient = is_floating(dtype);
  GraphBuilder("").declare(tensor);
  return tensor;
}

void type_inputs(SingleOperator& single) {
  const auto retype = [&](int input, DType dtype) {
    if (input >= count(single.inputs)) return;
    single.inputs[input].dtype = dtype;
    single.inputs[input].needs_gradient = false;
  };
  if (std::ranges::count(kIndexedKinds, single.op.kind) > 0) retype(1, DType::kInt32);
  if (single.op.kind == "where") retype(0, DType::kBool);
}

// Removes an attribute that is for the adapter and not for the rule.
std::optional<Shape> take_integers(SingleOperator& single, const std::string& name) {
  if (!single.op.attributes.contains(name)) return std::nullopt;
  Shape values = call_of(single).integers(name);
  single.op.attributes.erase(name);
  return values;
}

size_t output_count(const Call& call) {
  if (call.op.kind == "split") return call.integers("lengths").size();
  return call.op.kind == "top_k" ? 2 : 1;
}

// Of the first `inputs` inputs. The attribute `shape` stands for a declared output.
Rule rule_of(SingleOperator& single, int inputs) {
  std::optional<Tensor> declared;
  if (single.op.kind == "reshape" || single.op.kind == "expand") {
    declared = checked_tensor("output", call_of(single).integers("shape"), single.inputs[0].dtype);
    single.op.attributes.erase("shape");
  }
  Call call = call_of(single);
  call.inputs.resize(inputs);
  call.outputs.assign(output_count(call), declared ? &*declared : nullptr);
  return rule_for(call);
}

void add_companions(SingleOperator& single, int first_dim) {
  const Dims main = single.rule.inputs[0];
  for (int input = 1; input < count(single.inputs); ++input) {
    const int dims = std::clamp(count(single.inputs[input].shape), 1, count(main) - first_dim);
    single.rule.inputs.emplace_back(main.begin() + first_dim, main.begin() + first_dim + dims);
    call_of(single).expect_shape(input, shape_of(single.rule, single.rule.inputs.back()));
  }
}

void keep_whole_from(SingleOperator& single, int first_dim) {
  const Dims& dims = single.rule.inputs[0];
  for (int dim = first_dim; dim < count(dims); ++dim) {
    single.rule.factors[dims[dim].front()].kind = FactorKind::kWhole;
  }
}

// A batch dimension of length 1 maps to no axis, even where the other input has the same.
void broadcast_unit_batches(SingleOperator& single) {
  for (int input = 0; input < count(single.inputs); ++input) {
    for (int dim = 0; dim < count(single.inputs[input].shape) - 2; ++dim) {
      if (single.inputs[input].shape[dim] == 1) single.rule.inputs[input][dim].clear();
    }
  }
}

// Every `step`th value is a count of rows, and with a step of 2 its offset follows it. Empty unless
// the counts are positive and add up to `rows`.
std::vector<ManualShard> manual_shards_of(const Shape& values, int step, int64_t rows) {
  std::vector<ManualShard> shards;
  int64_t begin = 0;
  for (int place = 0; place + step <= count(values); place += step) {
    if (values[place] < 1 || values[place] > rows - begin) return {};
    shards.push_back({{begin, begin + values[place]}, step == 1 ? begin : values[place + 1]});
    begin += values[place];
  }
  return begin == rows && count(values) % step == 0 ? shards : std::vector<ManualShard>();
}

// Each shard of the indices' last dimension asks only for the rows beside it, so nothing is summed.
void split_manually(SingleOperator& single, const Shape& values) {
  const Call call = call_of(single);
  const int64_t rows = call.shape(0).front();
  if (call.dim(call.integer("dim", 0)) != 0) call.fail("a manual split needs axis 0");
  single.manual_shards = manual_shards_of(values, 1, rows);
  if (single.manual_shards.empty()) single.manual_shards = manual_shards_of(values, 2, rows);
  if (single.manual_shards.empty()) {
    call.fail("manual_split is {}; give positive counts that add up to the table's {} rows",
              shape_text(values), rows);
  }
  call.shape_with_dims(1, 1);
  const FactorId row = single.rule.inputs[0].front().front();
  single.rule.factors[row].kind = FactorKind::kFree;
  single.leaders[row] = single.rule.inputs[1].back().front();
}

std::vector<FactorId> window_leaders(const Rule& rule) {
  std::vector<FactorId> leaders(rule.factors.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  for (const Slide& slide : rule.slides) leaders[slide.input] = slide.output;
  return leaders;
}

SingleOperator as_asked(const OperatorQuery& query) {
  SingleOperator single = {{.name = query.name, .kind = query.name}};
  single.op.attributes = query.attributes;
  if (query.shapes.empty()) call_of(single).fail("give the shapes of its inputs");
  for (const Shape& shape : query.shapes) {
    single.inputs.push_back(
        checked_tensor(fmt::format("input {}", single.inputs.size()), shape, query.dtype));
  }
  return single;
}

}  // namespace

SingleOperator single_operator(const OperatorQuery& query) {
  SingleOperator single = as_asked(query);
  const Translation translation = translate(call_of(single));
  single.op = translation.op;
  type_inputs(single);
  const std::string& kind = single.op.kind;
  const auto manual = kind == "gather" ? take_integers(single, "manual_split") : std::nullopt;
  const auto norm_dim =
      query.name == "LayerNorm" ? take_integers(single, "begin_norm_axis") : std::nullopt;

  single.rule = rule_of(single, translation.companions_from ? 1 : count(single.inputs));
  single.leaders = window_leaders(single.rule);
  if (translation.companions_from) add_companions(single, *translation.companions_from);
  if (norm_dim) keep_whole_from(single, call_of(single).dim(norm_dim->front()));
  if (manual) split_manually(single, *manual);
  if (kind == "matmul") broadcast_unit_batches(single);
  for (int output = 0; output < count(single.rule.outputs); ++output) {
    single.outputs.push_back(checked_tensor(fmt::format("output {}", output),
                                            shape_of(single.rule, single.rule.outputs[output]),
                                            single.rule.dtypes[output]));
  }
  return single;
}

}  // namespace shardplan
