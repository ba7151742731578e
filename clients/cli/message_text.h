// Messages and their enums as text.
#pragma once

#include <string>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>
#include <google/protobuf/message.h>

namespace shardplan::cli {

// Proto3 JSON with the proto's own names, default values included.
std::string to_json(const google::protobuf::Message& message);

// To standard error.
void print_warnings(const google::protobuf::RepeatedPtrField<std::string>& warnings);

// An enum value as people write it: STEP_KIND_ALL_GATHER is "all-gather".
std::string enum_word(const google::protobuf::EnumDescriptor& type, int number);

// The reverse, in any letter case. Throws BadInput, naming the flag and the choices.
int parse_enum_word(const google::protobuf::EnumDescriptor& type, const std::string& word,
                    std::string_view flag);

template <typename Enum>
std::string word_for(Enum value) {
  return enum_word(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

template <typename Enum>
Enum parse_choice(const std::string& word, std::string_view flag) {
  return static_cast<Enum>(
      parse_enum_word(*google::protobuf::GetEnumDescriptor<Enum>(), word, flag));
}

}  // namespace shardplan::cli
