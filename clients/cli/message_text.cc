#include "clients/cli/message_text.h"

#include <algorithm>
#include <vector>

#include <google/protobuf/util/json_util.h>

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"

namespace shardplan::cli {

std::string to_json(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return json;
}

std::string enum_word(const google::protobuf::EnumDescriptor& type, int number) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr) return "unknown";
  // Every enum of the API starts with PREFIX_UNSPECIFIED.
  std::string word = lower_case(value->name().substr(type.value(0)->name().rfind('_') + 1));
  std::ranges::replace(word, '_', '-');
  return word;
}

int parse_enum_word(const google::protobuf::EnumDescriptor& type, const std::string& word,
                    std::string_view flag) {
  std::vector<std::string> words;
  for (int i = 1; i < type.value_count(); ++i) {
    words.push_back(enum_word(type, type.value(i)->number()));
    if (words.back() == lower_case(word)) return type.value(i)->number();
  }
  refuse("{} cannot be {}; {}", flag, in_quotes(word), suggestion(word, words));
}

void print_warnings(const google::protobuf::RepeatedPtrField<std::string>& warnings) {
  for (const std::string& warning : warnings)
    fmt::print(stderr, "shardplan: warning: {}\n", printable(warning));
}

}  // namespace shardplan::cli
