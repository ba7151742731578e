// Attention and rotary positions, as opset 23 has them.
#include "base/errors.h"
#include "planner/import/onnx/step.h"

namespace shardplan::onnx_import {
namespace {

// An input of [batch, sequence, heads * width] with its heads apart; one that has them stays.
Value with_heads(const Step& step, int index, std::string_view attribute) {
  const Value& x = step.input_with_dims(index, 3, 4);
  if (x.rank() == 4) return x;
  const int64_t heads = step.integer(attribute);
  if (heads < 1) refuse("the attribute {} must be at least 1", attribute);
  return step.writer.reshape(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads});
}

Value heads_first(const Step& step, int index, std::string_view attribute) {
  const Value x = with_heads(step, index, attribute);
  return step.input(index).rank() == 4 ? x : step.writer.transpose(x, {0, 2, 1, 3});
}

Value after_past(const Step& step, int past, const Value& x) {
  if (!step.has(past) || step.input(past).is_empty()) return x;
  return step.writer.apply("concat", {step.input(past), x}, {{"dim", int64_t{2}}});
}

// query, key, value, mask, past key, past value -> result, present key, present value
Values lower_attention(const Step& step) {
  const Value query = heads_first(step, 0, "q_num_heads");
  const Value key = after_past(step, 4, heads_first(step, 1, "kv_num_heads"));
  const Value value = after_past(step, 5, heads_first(step, 2, "kv_num_heads"));
  Values operands = {query, key, value};
  if (step.has(3)) operands.push_back(step.input(3));
  Attributes attributes = {{"heads_first", true}};
  if (step.flag("is_causal")) attributes["causal"] = true;
  if (const int64_t reach = step.integer("left_window_size", -1);
      reach >= 0 && step.flag("is_causal")) {
    attributes["window"] = reach + 1;
  }
  if (step.attributes.contains("scale")) attributes["scale"] = step.number("scale");
  if (step.number("softcap", 0) > 0) attributes["soft_cap"] = step.number("softcap");
  Value y = step.writer.apply("attention", operands, attributes);
  if (step.input().rank() == 3) {
    const Shape joined = {y.shape[0], y.shape[2], y.shape[1] * y.shape[3]};
    y = step.writer.reshape(step.writer.transpose(y, {0, 2, 1, 3}), joined);
  }
  return {y, key, value};
}

// The cosines or sines, [batch, sequence, pairs], shaped to broadcast over the heads.
Value angle_table(const Step& step, int index) {
  Writer& writer = step.writer;
  const Value table = step.has(3) ? writer.apply("embedding", {step.input(index), step.input(3)})
                                  : step.input(index);
  if (table.rank() != 3) refuse("its positions must be [batch, sequence]");
  Shape shape = table.shape;
  shape.insert(shape.begin() + (step.input().rank() == 4 ? 1 : 2), 1);
  if (step.flag("interleaved")) {
    shape.push_back(1);
    return writer.reshape(table, shape);
  }
  const Value half = writer.reshape(table, shape);
  return writer.apply("concat", {half, half}, {{"dim", int64_t{3}}});
}

// x, cosines, sines, positions. Interleaved, each two neighbours are a width of their own.
Values lower_rotary(const Step& step) {
  Writer& writer = step.writer;
  const Value x = with_heads(step, 0, "num_heads");
  const int64_t width = x.shape[3];
  const int64_t asked = step.integer("rotary_embedding_dim", 0);
  if (asked < 0 || asked > width) refuse("it cannot turn {} of a width of {}", asked, width);
  const int64_t turned = asked == 0 ? width : asked;
  const Value front = writer.slice(x, 3, 0, turned);
  Shape paired = front.shape;
  if (step.flag("interleaved")) paired = {paired[0], paired[1], paired[2], turned / 2, 2};
  Value y = writer.reshape(writer.apply("rotate", {writer.reshape(front, paired),
                                                   angle_table(step, 1), angle_table(step, 2)}),
                           front.shape);
  if (turned < width) {
    y = writer.apply("concat", {y, writer.slice(x, 3, turned, width)}, {{"dim", int64_t{3}}});
  }
  return {writer.reshape(y, step.input().shape)};
}

}  // namespace

Lowerings attention_lowerings() {
  return {{"Attention", lower_attention}, {"RotaryEmbedding", lower_rotary}};
}

}  // namespace shardplan::onnx_import
