// Small ONNX models: attention as an old exporter writes it, a convolutional net, and a function.
#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>

#include "base/text.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"

namespace shardplan::fuzz {
namespace {

// Each node is "Type output input... attribute=1,2".
void add_onnx_node(onnx::GraphProto& graph, std::string_view text) {
  const std::vector<std::string_view> words = split_text(text, ' ');
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(std::string(words[0]));
  node.add_output(std::string(words[1]));
  for (const std::string_view word : std::span(words).subspan(2)) {
    const std::vector<std::string_view> sides = split_text(word, '=');
    if (sides.size() == 1) {
      node.add_input(std::string(word));
      continue;
    }
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(std::string(sides[0]));
    for (const std::string_view number : split_text(sides[1], ',')) {
      attribute.add_ints(parse_integer(number).value_or(0));
    }
  }
}

// The input is x, [batch, 4, 6, 8], and the output y.
std::string onnx_seed(int opset, std::string_view nodes) {
  constexpr auto kCommon = R"(ir_version: 8 opset_import {}
    graph {
      input { name: "x" type { tensor_type { elem_type: 1 shape {
        dim { dim_param: "batch" } dim { dim_value: 4 } dim { dim_value: 6 } dim { dim_value: 8 }
      } } } }
      initializer { name: "matrix" data_type: 1 dims: [8, 8] }
      initializer { name: "vector" data_type: 1 dims: 8 }
      initializer { name: "kernel" data_type: 1 dims: [4, 4, 3, 3] }
      initializer { name: "two" data_type: 1 float_data: 2 }
      initializer { name: "zero" data_type: 7 int64_data: 0 }
      initializer { name: "one" data_type: 7 int64_data: 1 }
      initializer { name: "rest" data_type: 7 dims: 1 int64_data: -1 }
      output { name: "y" }
    }
    functions { name: "Twice" input: "a" output: "b"
                node { op_type: "Add" input: ["a", "a"] output: "b" } })";
  onnx::ModelProto model;
  expect(google::protobuf::TextFormat::ParseFromString(kCommon, &model), "the seed parses");
  model.mutable_opset_import(0)->set_version(opset);
  for (const std::string_view node : split_text(nodes, ';')) {
    add_onnx_node(*model.mutable_graph(), node);
  }
  return model.SerializeAsString();
}

}  // namespace

std::vector<std::string> small_onnx_models() {
  return {
      onnx_seed(11,
                "MatMul p x matrix; Add q vector p; Transpose k x perm=0,1,3,2; MatMul s q k;"
                "Div d s two; Softmax w d axis=3; MatMul a w x; ReduceMean m a axes=-1; Sub c a m;"
                "Pow e c two; ReduceMean v e axes=-1; Add f v two; Sqrt r f; Div y c r"),
      onnx_seed(9,
                "Conv c x kernel pads=1,1,1,1; ConvTranspose t c kernel strides=2,2;"
                "MaxPool m t kernel_shape=3,3 ceil_mode=1; Pad p m pads=0,0,1,0,0,0,0,2;"
                "Slice l p starts=1 ends=-1 axes=2; Shape s l; Gather n s zero;"
                "Unsqueeze u n axes=0; Concat j u rest axis=0; Reshape y l j"),
      onnx_seed(23,
                "RMSNormalization n x vector; Attention a n n x is_causal=1; Gelu g a; Twice t g;"
                "Shape s t; Gather l s one; Range r zero l one; Gather h t r axis=1;"
                "ConstantOfShape c s; Less b h c; Where w b h two; LayerNormalization y w vector")};
}

}  // namespace shardplan::fuzz
