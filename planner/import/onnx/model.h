// What planning needs of an ONNX file, as plain values.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "planner/graph/graph.h"

namespace shardplan::onnx_import {

// The longest tensor whose elements are followed, which is ample for arithmetic on shapes.
constexpr int64_t kMostKnownElements = 128;

constexpr int64_t kMaxNodes = 1'000'000;  // counting each call of a function anew

// Row-major. Integers past 2^53 are rounded; exporters use them only to mean "to the end".
using Elements = std::vector<double>;

// An initializer, or a tensor in an attribute.
struct Stored {
  std::string name;
  Shape shape;
  int64_t type = 0;  // a TensorProto.DataType
  std::optional<Elements> elements;
};

struct Length {
  std::optional<int64_t> fixed;
  std::string symbol;  // may be empty even so
};

// What the file says of an input or an intermediate tensor.
struct Declared {
  std::string name;
  int64_t type = 0;
  std::optional<std::vector<Length>> shape;
};

struct Body;

struct NodeAttribute {
  Elements numbers;  // one, or a list
  std::string text;
  std::optional<Stored> tensor;
  std::shared_ptr<const Body> body;
  std::string reference;  // in a function: the caller's attribute that it stands for
};

using NodeAttributes = std::map<std::string, NodeAttribute, std::less<>>;

struct Node {
  std::string name;
  std::string domain;  // empty for the standard operators
  std::string type;
  std::string overload;
  std::string module;               // such as "layers.0.mlp.up_proj", if the exporter says
  std::vector<std::string> inputs;  // an empty name leaves an optional one out
  std::vector<std::string> outputs;
  NodeAttributes attributes;
};

// A graph, a branch or a function.
struct Body {
  std::vector<Declared> inputs;
  std::vector<Stored> initializers;
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  std::map<std::string, Declared> declared;
};

struct Function {
  Body body;
  NodeAttributes defaults;
  int64_t opset = 0;
};

struct Model {
  std::string name;
  int64_t opset = 0;  // of the standard operators
  Body body;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, Function> functions;
};

}  // namespace shardplan::onnx_import
