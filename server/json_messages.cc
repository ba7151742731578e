#include "server/json_messages.h"

#include <algorithm>
#include <limits>

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/text.h"

namespace shardplan {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Proto3 JSON writes 64-bit integers as strings.
template <typename Integer>
Integer read_integer(const JsonField& json) {
  using Limits = std::numeric_limits<Integer>;
  if (json.is_text()) {
    const std::optional<int64_t> value = parse_integer(json.text());
    if (value && std::in_range<Integer>(*value)) return static_cast<Integer>(*value);
  }
  return static_cast<Integer>(json.integer(Limits::min(), Limits::max()));
}

double read_real(const JsonField& json) {
  using Limits = std::numeric_limits<double>;
  return json.number(Limits::lowest(), Limits::max());
}

int read_enum(const JsonField& json, const google::protobuf::EnumDescriptor& type) {
  const std::string name = json.text();
  if (const auto* value = type.FindValueByName(name)) return value->number();
  std::vector<std::string> names;
  names.reserve(type.value_count());
  for (int i = 0; i < type.value_count(); ++i) names.push_back(type.value(i)->name());
  refuse("{} cannot be {}; {}", json.path(), in_quotes(name), suggestion(name, names));
}

// Sets a single field, or adds to a repeated one.
void read_value(const JsonField& json, const FieldDescriptor& field, Message& message,
                const std::stop_token& stop) {
  const Reflection& reflection = *message.GetReflection();
  const auto store = [&](auto set, auto add, auto value) {
    (reflection.*(field.is_repeated() ? add : set))(&message, &field, std::move(value));
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      store(&Reflection::SetInt32, &Reflection::AddInt32, read_integer<int32_t>(json));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      store(&Reflection::SetInt64, &Reflection::AddInt64, read_integer<int64_t>(json));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      store(&Reflection::SetDouble, &Reflection::AddDouble, read_real(json));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      store(&Reflection::SetBool, &Reflection::AddBool, json.boolean());
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      store(&Reflection::SetString, &Reflection::AddString, json.text());
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      store(&Reflection::SetEnumValue, &Reflection::AddEnumValue,
            read_enum(json, *field.enum_type()));
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      read_message(json,
                   field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                       : *reflection.MutableMessage(&message, &field),
                   stop);
      break;
    default:
      throw std::logic_error("no JSON reader for " + field.full_name());
  }
}

void read_field(const JsonField& json, const FieldDescriptor& field, Message& message,
                const std::stop_token& stop) {
  if (const auto* oneof = field.real_containing_oneof()) {
    if (const auto* rival = message.GetReflection()->GetOneofFieldDescriptor(message, oneof)) {
      refuse("{} cannot be given beside {}", json.path(), rival->name());
    }
  }
  if (!field.is_repeated()) {
    read_value(json, field, message, stop);
    return;
  }
  for (const JsonField& item : json.items()) {
    throw_if_stopped(stop);
    read_value(item, field, message, stop);
  }
}

}  // namespace

void read_message(const JsonField& json, Message& message, const std::stop_token& stop) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  std::vector<std::string> keys;
  keys.reserve(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    keys.push_back(json.find(field.json_name()) ? field.json_name() : field.name());
  }
  json.expect_keys(keys);
  for (int i = 0; i < type.field_count(); ++i) {
    if (const auto value = json.find(keys[i])) read_field(*value, *type.field(i), message, stop);
  }
}

nlohmann::json typed_attributes(const nlohmann::json& plain) {
  using Json = nlohmann::json;
  Json typed = Json::array();
  for (const auto& [name, value] : plain.items()) {
    Json& attribute = typed.emplace_back(Json{{"name", name}});
    if (value.is_boolean()) {
      attribute["flag"] = value;
    } else if (value.is_number()) {
      attribute[value.is_number_integer() ? "integer" : "real"] = value;
    } else if (value.is_string()) {
      attribute["text"] = value;
    } else if (value.is_array() && std::ranges::all_of(value, &Json::is_number_integer)) {
      attribute["integers"]["values"] = value;
    } else {
      refuse("attribute {} must be a boolean, number, string or list of integers", in_quotes(name));
    }
  }
  return typed;
}

}  // namespace shardplan
