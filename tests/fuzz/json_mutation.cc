#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/json.h"
#include "tests/fuzz/mutation.h"

namespace shardplan::fuzz {
namespace {

using Json = nlohmann::json;

struct JsonParts {
  std::vector<Json*> values;
  std::vector<std::string> words;
};

void list_parts(Json& value, JsonParts& parts) {
  parts.values.push_back(&value);
  if (value.is_string()) parts.words.push_back(value.get<std::string>());
  if (!value.is_structured()) return;
  for (Json& member : value) list_parts(member, parts);
}

void change_members(Json& owner, const JsonParts& parts, Dice& dice) {
  const auto member = std::next(owner.begin(), dice.below(owner.size()));
  Json copy = *member;
  if (dice.one_in(2)) {
    owner.erase(member);
  } else if (owner.is_array()) {
    owner.push_back(std::move(copy));
  } else {
    owner[dice.word(member.key(), parts.words)] = std::move(copy);
  }
}

void change_json(Json& value, const JsonParts& parts, Dice& dice) {
  if (dice.one_in(10) || value.empty()) {
    value = dice.one_in(4) ? Json() : Json(*dice.pick(parts.values));
  } else if (value.is_structured()) {
    change_members(value, parts, dice);
  } else if (value.is_string()) {
    value = dice.word(value.get<std::string>(), parts.words);
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_number_integer()) {
    value = dice.integer(value.get<int64_t>());
  } else {
    value = dice.real(value.get<double>());
  }
}

}  // namespace

std::optional<std::string> mutated_json(const std::string& input, Dice& dice) {
  if (!input.starts_with('{')) return std::nullopt;
  try {
    Json json = parse_json(input);
    JsonParts parts;
    list_parts(json, parts);
    change_json(*dice.pick(parts.values), parts, dice);
    return json.dump();
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

}  // namespace shardplan::fuzz
