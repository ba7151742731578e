// Lists and enums, between the core's form and protobuf's.
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include <google/protobuf/repeated_field.h>

#include "base/errors.h"

namespace shardplan {

template <typename Repeated>
auto to_vector(const Repeated& field) {
  return std::vector<typename Repeated::value_type>(field.begin(), field.end());
}

template <typename Repeated, typename Convert>
auto to_vector(const Repeated& field, Convert convert) {
  std::vector<decltype(convert(*field.begin()))> values;
  values.reserve(field.size());
  for (const auto& message : field) values.push_back(convert(message));
  return values;
}

template <typename Repeated, typename Values>
void fill(Repeated* field, const Values& values) {
  field->Assign(values.begin(), values.end());
}

template <typename Repeated, typename Values, typename Convert>
void fill(Repeated* field, const Values& values, Convert convert) {
  for (const auto& value : values) field->Add(convert(value));
}

// Pairs each value of one of the core's enums with the API's.
template <typename Value, typename Wire, size_t Size>
using EnumTable = std::array<std::pair<Value, Wire>, Size>;

template <typename Value, typename Wire, size_t Size>
Wire to_wire(const EnumTable<Value, Wire, Size>& table, Value value) {
  for (const auto& [known, wire] : table) {
    if (known == value) return wire;
  }
  throw std::logic_error("an enum value is missing from the API");
}

template <typename Value, typename Wire, size_t Size>
Value from_wire(const EnumTable<Value, Wire, Size>& table, Wire wire, std::string_view field) {
  for (const auto& [value, known] : table) {
    if (known == wire) return value;
  }
  refuse("{} is missing or unknown (enum value {})", field, static_cast<int>(wire));
}

}  // namespace shardplan
