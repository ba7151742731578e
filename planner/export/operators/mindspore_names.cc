#include "planner/export/operators/mindspore_names.h"

#include <algorithm>

#include "base/text.h"
#include "planner/rules/catalog.h"

namespace shardplan {
namespace {

constexpr int kFirstSpatialDim = 2;
constexpr int64_t kLargestWindowValue = int64_t{1} << 24;

// One of MindSpore's attributes. Without a name of ours, it is read by `finish` or has no bearing.
struct Renamed {
  std::string theirs;
  std::string ours;
};

struct Spelling {
  std::vector<std::string> names;
  std::string kind;
  std::vector<Renamed> attributes;
  Attributes defaults;  // by our names
  void (*finish)(const Call& theirs, Translation& ours) = nullptr;
};

// The first of two names for an attribute, if the call has it, and otherwise the second.
std::string_view either(const Call& call, std::string_view name, std::string_view other) {
  return call.op.attributes.contains(name) ? name : other;
}

// A value for each spatial dimension, from one for all, or from a list that starts with N and C.
Shape spatial_values(const Call& call, std::string_view name, const Shape& fallback) {
  const int dims = count(call.shape_with_dims(0, kFirstSpatialDim + 1)) - kFirstSpatialDim;
  Shape values = call.integers(name, fallback);
  if (count(values) == 1) values.resize(dims, values.front());
  if (count(values) == dims + kFirstSpatialDim && values[0] == 1 && values[1] == 1) {
    values.erase(values.begin(), values.begin() + kFirstSpatialDim);
  }
  if (count(values) != dims || std::ranges::min(values) < 1 ||
      std::ranges::max(values) > kLargestWindowValue) {
    call.fail("the attribute {} is {}; give 1 or {} values, each from 1 to {}", name,
              shape_text(values), dims, kLargestWindowValue);
  }
  return values;
}

// Sets two of our attributes from one of theirs that has a pair for each dimension.
void unzip_pads(const Call& call, std::string_view name, int dims, Attribute& before,
                Attribute& after) {
  Shape pads = call.integers(name, Shape{0});
  if (count(pads) == 1) pads.resize(2 * static_cast<size_t>(dims), pads.front());
  if (count(pads) != 2 * dims) call.fail("the attribute {} needs 1 or {} values", name, 2 * dims);
  std::vector<Shape> sides(2);
  for (int place = 0; place < count(pads); ++place) sides[place % 2].push_back(pads[place]);
  before = sides[0];
  after = sides[1];
}

void expect_channels_first(const Call& call) {
  const std::string format = call.text(either(call, "format", "data_format"), "NCHW");
  if (format.starts_with("NC")) return;
  call.fail("the format is {}; give NCHW or NCDHW", in_quotes(format));
}

void set_window(const Call& call, const Shape& kernel, Attributes& ours) {
  expect_channels_first(call);
  const Shape stride = spatial_values(call, either(call, "strides", "stride"), {1});
  const Shape dilation = spatial_values(call, "dilation", {1});
  ours["stride"] = stride;
  if (call.op.attributes.contains("dilation")) ours["dilation"] = dilation;
  const std::string mode = lower_case(call.text("pad_mode", "valid"));
  if (mode == "pad") {
    unzip_pads(call, either(call, "pad_list", "pad"), count(kernel), ours["padding"],
               ours["padding_after"]);
  } else if (mode == "same") {
    Shape before;
    Shape after;
    for (int dim = 0; dim < count(kernel); ++dim) {
      const int64_t length = call.shape(0)[kFirstSpatialDim + dim];
      const int64_t last_start = (ceil_div(length, stride[dim]) - 1) * stride[dim];
      const int64_t span = Window{.kernel = kernel[dim], .dilation = dilation[dim]}.span();
      const int64_t total = std::max<int64_t>(last_start + span - length, 0);
      before.push_back(total / 2);
      after.push_back(total - before.back());
    }
    ours["padding"] = before;
    ours["padding_after"] = after;
  } else if (mode != "valid") {
    call.fail("the attribute pad_mode is {}; give valid, same or pad", in_quotes(mode));
  }
}

void finish_conv(const Call& call, Translation& ours) {
  if (call.input_count() < 2) call.fail("it needs an input and a weight");
  const int dims = count(call.shape_with_dims(0, kFirstSpatialDim + 1));
  const Shape& weight = call.shape_with_dims(1, dims, dims);
  const Shape kernel(weight.begin() + kFirstSpatialDim, weight.end());
  if (spatial_values(call, either(call, "kernel_size", "kernel"), kernel) != kernel) {
    call.fail("the weight {} has a kernel of {}; give that or none", shape_text(weight),
              shape_text(kernel));
  }
  set_window(call, kernel, ours.op.attributes);
}

void finish_pool(const Call& call, Translation& ours) {
  const Shape kernel = spatial_values(call, either(call, "kernel_size", "kernel"), {1});
  ours.op.attributes["kernel"] = kernel;
  set_window(call, kernel, ours.op.attributes);
}

void finish_per_channel(const Call& call, Translation& ours) {
  expect_channels_first(call);
  ours.companions_from = call.dim(1);
}

// Our norm is over the last dimension, so its scale and bias say where theirs begins.
void finish_layer_norm(const Call& call, Translation& ours) {
  const int scale_dims = call.input_count() > 1 ? count(call.shape(1)) : 1;
  ours.companions_from = call.dim(call.integer("begin_params_axis", -scale_dims));
  ours.op.attributes["begin_norm_axis"] = call.integer("begin_norm_axis", -scale_dims);
}

void finish_softmax(const Call& call, Translation& ours) {
  const Shape axes = call.integers("axis", Shape{-1});
  if (count(axes) != 1) call.fail("the attribute axis is {}; give one", shape_text(axes));
  ours.op.attributes["dim"] = axes.front();
}

void finish_gather(const Call& call, Translation& /*ours*/) {
  if (call.integer("batch_dims", 0) != 0) call.fail("the attribute batch_dims can only be 0");
}

// No axis means all.
void finish_reduce(const Call& call, Translation& ours) {
  if (call.integers("axis", Shape()).empty()) ours.op.attributes.erase("dims");
}

void finish_dropout(const Call& call, Translation& ours) {
  const double kept = call.number("keep_prob", 0.5);
  if (kept <= 0 || kept > 1) call.fail("the attribute keep_prob is {}; give above 0 to 1", kept);
  ours.op.attributes["probability"] = 1 - kept;
}

void finish_split(const Call& call, Translation& ours) {
  constexpr int64_t kMostOutputs = 1024;
  const int64_t length = call.shape(0)[call.dim(call.integer("axis", 0))];
  const int64_t pieces = call.integer("output_num", 1);
  if (pieces < 1 || pieces > kMostOutputs || length % pieces != 0) {
    call.fail("the attribute output_num is {}; give a divisor of {}, at most {}", pieces, length,
              kMostOutputs);
  }
  ours.op.attributes["lengths"] = Shape(pieces, length / pieces);
}

void finish_pad(const Call& call, Translation& ours) {
  unzip_pads(call, "paddings", count(call.shape(0)), ours.op.attributes["before"],
             ours.op.attributes["after"]);
}

// An operator that we have no kind for takes one that splits and costs alike.
std::vector<Spelling> spellings() {
  const Attributes first_dim = {{"dim", 0}};
  const std::vector<Renamed> reduce = {{"axis", "dims"}, {"keep_dims", "keep_dims"}};
  const std::vector<Renamed> pool = {{"kernel"},   {"kernel_size"}, {"stride"}, {"strides"},
                                     {"dilation"}, {"pad_mode"},    {"pad"},    {"pad_list"},
                                     {"format"},   {"data_format"}};
  std::vector<Renamed> conv = pool;
  conv.insert(conv.end(), {{"group", "groups"}, {"out_channel"}, {"mode"}});
  return {
      {{"MatMul", "BatchMatMul"},
       "matmul",
       {{"transpose_a", "transpose_a"}, {"transpose_b", "transpose_b"}}},
      {{"Add", "TensorAdd"}, "add"},
      {{"Sub"}, "sub"},
      {{"Mul"}, "mul"},
      {{"RealDiv", "Div", "Pow", "Maximum", "Minimum"}, "div"},
      {{"Select"}, "where"},
      {{"BiasAdd"}, "shift", {{"format"}, {"data_format"}}, {{"amount", 0}}, finish_per_channel},
      {{"ReLU", "ReLU6"}, "relu"},
      {{"GeLU", "FastGeLU"}, "gelu"},
      {{"SiLU", "Swish", "HSwish", "Mish", "Elu", "SeLU", "CeLU", "Softplus", "Softsign", "Erf"},
       "silu",
       {{"alpha"}}},
      {{"Sigmoid", "HSigmoid"}, "sigmoid"},
      {{"Tanh"}, "tanh"},
      {{"Neg"}, "neg"},
      {{"Abs", "Square", "Reciprocal"}, "abs"},
      {{"Exp"}, "exp"},
      {{"Log"}, "log"},
      {{"Sqrt"}, "sqrt"},
      {{"Rsqrt"}, "rsqrt"},
      {{"Sin"}, "sin"},
      {{"Cos"}, "cos"},
      {{"Dropout"}, "dropout", {{"keep_prob"}, {"Seed0"}, {"Seed1"}}, {}, finish_dropout},
      {{"Softmax"}, "softmax", {{"axis"}}, {}, finish_softmax},
      {{"LogSoftmax"}, "log_softmax", {{"axis"}}, {}, finish_softmax},
      {{"ReduceSum"}, "sum", reduce, {}, finish_reduce},
      {{"ReduceMean"}, "mean", reduce, {}, finish_reduce},
      {{"ReduceMax"}, "max", reduce, {}, finish_reduce},
      {{"CumSum"}, "cumsum", {{"axis", "dim"}, {"exclusive"}, {"reverse"}}, first_dim},
      {{"TopK"}, "top_k", {{"k", "k"}, {"sorted"}}},
      {{"Conv2D", "Conv3D"}, "conv", conv, {}, finish_conv},
      {{"MaxPool", "MaxPool3D"}, "max_pool", pool, {}, finish_pool},
      {{"AvgPool", "AvgPool3D"}, "avg_pool", pool, {}, finish_pool},
      {{"BatchNorm"},
       "batch_norm",
       {{"epsilon", "epsilon"}, {"momentum"}, {"format"}, {"data_format"}},
       {},
       finish_per_channel},
      {{"LayerNorm"},
       "layer_norm",
       {{"epsilon", "epsilon"}, {"begin_norm_axis"}, {"begin_params_axis"}},
       {},
       finish_layer_norm},
      {{"Gather", "GatherV2", "SparseGatherV2"},
       "gather",
       {{"axis", "dim"}, {"manual_split", "manual_split"}, {"batch_dims"}},
       {},
       finish_gather},
      {{"Transpose"}, "transpose", {{"perm", "order"}, {"input_perm", "order"}}},
      {{"Reshape"}, "reshape", {{"shape", "shape"}}},
      {{"BroadcastTo"}, "expand", {{"shape", "shape"}}},
      {{"Concat"}, "concat", {{"axis", "dim"}}, first_dim},
      {{"Split"}, "split", {{"axis", "dim"}, {"output_num"}}, first_dim, finish_split},
      {{"Pad"}, "pad", {{"paddings"}}, {}, finish_pad},
  };
}

Translation translate_as(const Spelling& spelling, const Call& call) {
  Translation ours = {{.name = call.op.name, .kind = spelling.kind}};
  ours.op.attributes = spelling.defaults;
  std::vector<std::string> known(spelling.attributes.size());
  std::ranges::transform(spelling.attributes, known.begin(), &Renamed::theirs);
  for (const auto& [name, value] : call.op.attributes) {
    const auto found = std::ranges::find(spelling.attributes, name, &Renamed::theirs);
    if (found == spelling.attributes.end()) {
      call.fail("there is no attribute {}; {}", in_quotes(name),
                known.empty() ? "it has none" : suggestion(name, known));
    }
    if (!found->ours.empty()) ours.op.attributes[found->ours] = value;
  }
  if (spelling.finish != nullptr) spelling.finish(call, ours);
  return ours;
}

}  // namespace

Translation translate(const Call& call) {
  if (has_rule(call.op.kind)) return {call.op};
  std::vector<std::string> known = operator_kinds();
  for (const Spelling& spelling : spellings()) {
    if (std::ranges::count(spelling.names, call.op.kind) > 0) return translate_as(spelling, call);
    known.insert(known.end(), spelling.names.begin(), spelling.names.end());
  }
  refuse("there is no operator {}; {}", in_quotes(call.op.kind), suggestion(call.op.kind, known));
}

}  // namespace shardplan
