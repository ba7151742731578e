#include "tests/fuzz/mutation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <onnx/onnx_pb.h>

#include "base/text.h"
#include "planner/rules/catalog.h"
#include "server/onnx_weights.h"

namespace shardplan::fuzz {
namespace {

// Replaces one run of digits, as in "h100:2x8" or a row of a log.
std::string with_another_number(std::string text, Dice& dice) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t begin = text.find_first_of(kDigits, dice.below(text.size() + 1));
  if (begin == std::string::npos) return dice.bytes(std::move(text));
  const size_t length = text.find_first_not_of(kDigits, begin) - begin;
  const int64_t old = parse_integer(text.substr(begin, length)).value_or(0);
  return text.replace(begin, length, std::to_string(dice.integer(old)));
}

std::string mutated_text(const std::string& text, Dice& dice) {
  return dice.one_in(2) ? with_another_number(text, dice) : dice.bytes(text);
}

}  // namespace

int64_t Dice::integer(int64_t old) {
  if (one_in(2)) return below(10) - 1;
  const auto bits = static_cast<uint64_t>(old);  // so that it may wrap
  const uint64_t power = uint64_t{1} << below(64);
  const std::array<uint64_t, 12> values = {bits + 1,     bits - 1,  bits * 2,  bits / 2,
                                           bits * power, 0 - bits,  power,     power - 1,
                                           0 - power,    INT32_MAX, INT64_MAX, uint64_t{1} << 63};
  return static_cast<int64_t>(pick(values));
}

double Dice::real(double old) {
  using Limits = std::numeric_limits<double>;
  return pick(std::array{0.0, 1.0, 0.5, -old, old * 2, old / 2, old * 1e3, old / 1e3,
                         std::pow(10.0, below(44) - 22), Limits::max(), Limits::denorm_min(),
                         Limits::infinity(), Limits::quiet_NaN()});
}

std::string Dice::bytes(std::string old) {
  const size_t size = old.size();
  old.resize(size + 32);
  old.resize(mutate_bytes_(reinterpret_cast<uint8_t*>(old.data()), size, old.size()));
  return old;
}

std::string Dice::word(const std::string& old, const std::vector<std::string>& others) {
  static const std::vector<std::string> kinds = operator_kinds();
  static const std::vector<std::string> dtypes = {"bool", "uint8", "int64", "bfloat16", "float64"};
  if (has_rule(old) && !one_in(4)) return pick(kinds);
  if (old.find("float") != std::string::npos || one_in(16)) return pick(dtypes);
  if (!others.empty() && one_in(2)) return pick(others);
  std::string text = mutated_text(old, *this);
  std::ranges::replace_if(text, [](unsigned char letter) { return letter > 127; }, '?');
  return text;
}

std::string mutated(const std::string& input, const google::protobuf::Message* prototype,
                    Dice& dice) {
  if (auto json = mutated_json(input, dice)) return std::move(*json);
  if (is_onnx(input)) prototype = &onnx::ModelProto::default_instance();
  if (prototype != nullptr) {
    if (auto message = mutated_message(input, *prototype, dice)) return std::move(*message);
  }
  return mutated_text(input, dice);
}

}  // namespace shardplan::fuzz
