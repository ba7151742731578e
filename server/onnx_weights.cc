#include "server/onnx_weights.h"

#include <cstdint>

#include <onnx/onnx_pb.h>

#include "base/errors.h"
#include "base/json.h"
#include "base/text.h"
#include "planner/import/onnx/model.h"
#include "server/server.h"

namespace shardplan {
namespace {

using OnnxTensor = onnx::TensorProto;

constexpr int kDeepestOnnxMessage = 64;
constexpr uint64_t kMostFloatsKept = 8;  // such as the scales of a Resize
constexpr uint64_t kVarintMore = 0x80;
constexpr int kVarintBits = 7;

// One field of a message. Protobuf's own reader stops at 2 GiB, and copies what it reads.
struct WireField {
  uint64_t tag = 0;
  uint64_t number = 0;       // if it is a varint
  std::string_view payload;  // if it has a length
  std::string_view whole;

  int id() const { return static_cast<int>(tag >> 3); }
  bool has_length() const { return (tag & 7) == 2; }
};

[[noreturn]] void refuse_damaged_onnx() { refuse("this ONNX file is cut short or damaged"); }

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += kVarintBits) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= (byte % kVarintMore) << shift;
    if (byte < kVarintMore) return value;
  }
  refuse_damaged_onnx();
}

void append_varint(std::string& bytes, uint64_t value) {
  for (; value >= kVarintMore; value >>= kVarintBits)
    bytes += static_cast<char>(value | kVarintMore);
  bytes += static_cast<char>(value);
}

WireField take_field(std::string_view& bytes) {
  const std::string_view start = bytes;
  WireField field = {take_varint(bytes)};
  uint64_t length = 0;
  switch (field.tag & 7) {
    case 0:
      field.number = take_varint(bytes);
      break;
    case 1:
      length = sizeof(double);
      break;
    case 2:
      length = take_varint(bytes);
      break;
    case 5:
      length = sizeof(float);
      break;
    default:
      refuse_damaged_onnx();
  }
  if (field.id() == 0 || length > bytes.size()) refuse_damaged_onnx();
  if (field.has_length()) field.payload = bytes.substr(0, length);
  bytes.remove_prefix(length);
  field.whole = start.substr(0, start.size() - bytes.size());
  return field;
}

bool is_short_tensor(std::string_view tensor) {
  double elements = 1;
  uint64_t most = onnx_import::kMostKnownElements;
  while (!tensor.empty()) {
    WireField field = take_field(tensor);
    if (field.id() == OnnxTensor::kDimsFieldNumber) {
      if (!field.has_length()) elements *= static_cast<double>(field.number);
      while (!field.payload.empty()) elements *= static_cast<double>(take_varint(field.payload));
    }
    const bool is_index = field.number == OnnxTensor::INT32 || field.number == OnnxTensor::INT64 ||
                          field.number == OnnxTensor::BOOL;
    if (field.id() == OnnxTensor::kDataTypeFieldNumber && !is_index) most = kMostFloatsKept;
  }
  return elements <= static_cast<double>(most);
}

bool describes_tensor(const WireField& field) {
  return field.id() == OnnxTensor::kDimsFieldNumber || field.id() == OnnxTensor::kNameFieldNumber ||
         field.id() == OnnxTensor::kDataTypeFieldNumber;
}

const google::protobuf::Descriptor* newer_message(const google::protobuf::Descriptor& type,
                                                  const WireField& field) {
  if (&type != onnx::FunctionProto::descriptor()) return nullptr;
  if (field.id() == kOnnxFunctionDefaults) return onnx::AttributeProto::descriptor();
  return field.id() == kOnnxFunctionValueInfo ? onnx::ValueInfoProto::descriptor() : nullptr;
}

class WeightStripper {
 public:
  std::string strip(std::string_view bytes, const google::protobuf::Descriptor& type, int depth) {
    if (depth > kDeepestOnnxMessage) refuse("it nests past the limit of {}", kDeepestOnnxMessage);
    const bool drops_data = &type == OnnxTensor::descriptor() && !is_short_tensor(bytes);
    std::string kept;
    while (!bytes.empty()) {
      const WireField field = take_field(bytes);
      if (drops_data && !describes_tensor(field)) continue;
      const google::protobuf::FieldDescriptor* known = type.FindFieldByNumber(field.id());
      const auto* message = known == nullptr ? newer_message(type, field) : known->message_type();
      if (message != nullptr && field.has_length()) {
        spend(1, 2);
        const std::string inner = strip(field.payload, *message, depth + 1);
        append_varint(kept, field.tag);
        append_varint(kept, inner.size());
        kept += inner;
      } else {
        const bool is_list = known != nullptr && known->is_packable();
        spend(1 + (is_list ? std::ssize(field.payload) : 0), std::ssize(field.whole));
        kept += field.whole;
      }
    }
    return kept;
  }

 private:
  void spend(int64_t values, int64_t bytes) {
    values_ += values;
    bytes_ += bytes;
    if (values_ > kMaxJsonValues || bytes_ > kMaxMessageBytes) {
      refuse("even without its weights, it is past the limit of {} values or {}", kMaxJsonValues,
             bytes_text(kMaxMessageBytes));
    }
  }

  int64_t values_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

// A binary graph file also starts with its version, but has no field with the graph's number.
bool is_onnx(std::string_view content) try {
  constexpr int kMostFieldsBeforeGraph = 64;
  if (!content.starts_with('\x08')) return false;
  for (int field = 0; field < kMostFieldsBeforeGraph && !content.empty(); ++field) {
    if (content.front() == ((onnx::ModelProto::kGraphFieldNumber << 3) | 2)) return true;
    take_field(content);
  }
  return false;
} catch (const BadInput&) {
  return false;
}

std::string without_weights(std::string_view model) {
  return WeightStripper().strip(model, *onnx::ModelProto::descriptor(), 0);
}

}  // namespace shardplan
