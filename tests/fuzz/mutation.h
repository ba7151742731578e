// Changes to an input that keep its syntax, so that they reach the code behind the parser.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace google::protobuf {
class Message;
}

namespace shardplan::v1 {
class Graph;
}

namespace shardplan::fuzz {

// Seeded choices, and values that are near an old one or at the edge of a type.
class Dice {
 public:
  using MutateBytes = size_t (*)(uint8_t* data, size_t size, size_t most);

  Dice(unsigned seed, MutateBytes mutate_bytes) : random_(seed), mutate_bytes_(mutate_bytes) {}

  int below(size_t end) { return static_cast<int>(random_() % end); }
  bool one_in(int chances) { return below(chances) == 0; }

  template <typename List>
  auto pick(const List& list) {
    return list[below(list.size())];
  }

  int64_t integer(int64_t old);
  double real(double old);
  std::string bytes(std::string old);
  // ASCII. Often one of `others`, the input's own words, so that names still refer to something.
  std::string word(const std::string& old, const std::vector<std::string>& others);

 private:
  std::mt19937_64 random_;
  MutateBytes mutate_bytes_;
};

// As JSON if it is that, or else as a message like `prototype`, which may be null, or else as text.
std::string mutated(const std::string& input, const google::protobuf::Message* prototype,
                    Dice& dice);

// Nothing if the input is not of that form.
std::optional<std::string> mutated_json(const std::string& input, Dice& dice);
std::optional<std::string> mutated_message(const std::string& input,
                                           const google::protobuf::Message& prototype, Dice& dice);

// Adds an operator from one of the seeds, which reads what the graph has so far.
void grow_graph(v1::Graph& graph, Dice& dice);

}  // namespace shardplan::fuzz
