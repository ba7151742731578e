#include "planner/graph/fold.h"

#include <map>
#include <set>

#include <fmt/format.h>

#include "planner/import/hugging_face.h"
#include "planner/rules/graph_builder.h"
#include "tests/support/examples.h"
#include "tests/support/property.h"

namespace shardplan {
namespace {

// A stack with a block of four operators for each letter. The blocks are residual MLPs:
//   r, g  with relu or gelu
//   s     as r, with weights that all such blocks share
//   e     as r, adding the stack's entry and not the block's own input
//   f     as r, adding the input of the block before
//   w     as r, adding its own hidden value
//   o     as r, and its result is an output of the graph
Graph stack_of(std::string_view letters) {
  GraphBuilder builder("stack");
  const TensorId shared_up = builder.parameter("up", {8, 8});
  const TensorId shared_down = builder.parameter("down", {8, 8});
  const TensorId entry =
      builder.apply("entry", "mul",
                    {builder.input("x", {2, 8}, DType::kFloat32), builder.parameter("gain", {8})});
  std::vector<TensorId> outputs;
  TensorId x = entry;
  TensorId earlier = entry;
  for (int block = 0; block < count(letters); ++block) {
    const char letter = letters[block];
    const auto name = [&](std::string_view part) { return fmt::format("{}.{}", block, part); };
    const auto linear = [&](std::string_view part, TensorId input, TensorId shared) {
      const TensorId weight = letter == 's' ? shared : builder.parameter(name(part) + ".w", {8, 8});
      return builder.apply(name(part), "linear", {input, weight});
    };
    const TensorId hidden =
        builder.apply(name("act"), letter == 'g' ? "gelu" : "relu", {linear("up", x, shared_up)});
    const std::map<char, TensorId> unusual = {{'e', entry}, {'f', earlier}, {'w', hidden}};
    const TensorId skip = unusual.contains(letter) ? unusual.at(letter) : x;
    earlier = x;
    x = builder.apply(name("add"), "add", {linear("down", hidden, shared_down), skip});
    if (letter == 'o') outputs.push_back(x);
  }
  outputs.push_back(builder.apply("loss", "mean", {x}));
  return std::move(builder).finish(outputs);
}

// "3x4" is three repeats of four operators.
std::string repeats_in(const Folding& folding) {
  std::string text;
  for (const Segment& segment : folding.folded.segments) {
    if (segment.repeats == 1) continue;
    text += fmt::format("{}{}x{}", text.empty() ? "" : " ", segment.repeats,
                        segment.end - segment.begin);
  }
  return text;
}

TensorId tensor_named(const Graph& graph, std::string_view name) {
  return static_cast<TensorId>(std::ranges::find(graph.tensors, name, &Tensor::name) -
                               graph.tensors.begin());
}

int copies_of(const Folding& folding, std::string_view name) {
  return folding.folded.copies.at(tensor_named(folding.folded.graph, name));
}

// Runs a folded graph as a loop would, and checks each operator against the whole graph's.
class Unfolder {
 public:
  explicit Unfolder(const Graph& whole) : whole_(whole), folding_(fold(whole)) {}

  void check() {
    for (const Segment& segment : folding_.folded.segments) {
      RC_ASSERT(segment.origin == next_);
      for (int repeat = 0; repeat < segment.repeats; ++repeat) {
        before_ = latest_;
        for (OperatorId op = segment.begin; op < segment.end; ++op) run(op, repeat);
      }
    }
    RC_ASSERT(next_ == count(whole_.operators));
    std::vector<TensorId> outputs;
    outputs.reserve(whole_.outputs.size());
    for (const TensorId id : folding_.folded.graph.outputs) outputs.push_back(latest_.at(id));
    RC_ASSERT(outputs == whole_.outputs);
    for (const auto& [id, originals] : sources_) {
      RC_ASSERT(folding_.folded.copies[id] == count(originals));
    }
  }

 private:
  void run(OperatorId id, int repeat) {
    const Operator& op = folding_.folded.graph.operators[id];
    const Operator& original = whole_.operators.at(next_++);
    RC_ASSERT(op.kind == original.kind);
    for (int input = 0; input < count(op.inputs); ++input) {
      const TensorId read = original.inputs[input];
      if (whole_.tensors[read].kind == TensorKind::kActivation) {
        RC_ASSERT(operand(id, input, repeat) == read);
        continue;
      }
      RC_ASSERT(folding_.stand_ins[read] == op.inputs[input]);
      sources_[op.inputs[input]].insert(read);
    }
    for (int output = 0; output < count(op.outputs); ++output) {
      latest_[op.outputs[output]] = original.outputs[output];
      sources_[op.outputs[output]].insert(original.outputs[output]);
    }
  }

  TensorId operand(OperatorId op, int input, int repeat) const {
    for (const Carry& carry : folding_.folded.carries) {
      if (repeat > 0 && carry.op == op && carry.input == input) return before_.at(carry.previous);
    }
    return latest_.at(folding_.folded.graph.operators[op].inputs[input]);
  }

  const Graph& whole_;
  Folding folding_;
  OperatorId next_ = 0;
  // From the folded graph's tensors to the whole graph's.
  std::map<TensorId, TensorId> latest_;
  std::map<TensorId, TensorId> before_;  // as this repeat began
  std::map<TensorId, std::set<TensorId>> sources_;
};

TEST_CASE("A language model folds to one layer") {
  const auto [file, layers, weight] = GENERATE(table<std::string, int, std::string>(
      {{"llama-3-8b.json", 32, "model.layers.0.mlp.up_proj.weight"},
       {"gpt2.json", 12, "transformer.h.0.mlp.c_fc.weight"}}));
  const Graph graph = import_hugging_face(example_text(file), 128).graph;
  const Folding folding = fold(graph);
  CHECK(copies_of(folding, weight) == layers);
  CHECK(count(folding.folded.graph.operators) < 2 * count(graph.operators) / layers);
  check_property(1, [&] { Unfolder(graph).check(); });
}

TEST_CASE("Equal blocks fold, and each has weights of its own") {
  const Folding folding = fold(stack_of("rrrrr"));
  CHECK(repeats_in(folding) == "5x4");
  CHECK(copies_of(folding, "0.up.w") == 5);
  CHECK(count(folding.folded.carries) == 2);
}

TEST_CASE("Alternating blocks fold as pairs") {
  CHECK(repeats_in(fold(stack_of("rgrgrg"))) == "3x8");
}

TEST_CASE("A differing prefix folds by itself, or not at all") {
  CHECK(repeats_in(fold(stack_of("grrrr"))) == "4x4");
  CHECK(repeats_in(fold(stack_of("gggrrrr"))) == "3x4 4x4");
}

TEST_CASE("A weight that all blocks share stays one weight") {
  const Folding folding = fold(stack_of("ssss"));
  CHECK(repeats_in(folding) == "4x4");
  CHECK(copies_of(folding, "up") == 1);
}

TEST_CASE("A tensor that all blocks read is not carried") {
  const Folding folding = fold(stack_of("eeee"));
  CHECK(repeats_in(folding) == "4x4");
  CHECK(count(folding.folded.carries) == 1);
}

TEST_CASE("A marked tensor keeps its block apart") {
  const Graph graph = stack_of("rrrrr");
  std::vector<int> marks(graph.tensors.size());
  marks[tensor_named(graph, "2.up.w")] = 1;
  const Folding folding = fold(graph, marks);
  CHECK(copies_of(folding, "2.up.w") == 1);
  CHECK(repeats_in(folding) == "2x4 2x4");
}

TEST_CASE("Blocks that differ only in wiring do not fold together") {
  CHECK(repeats_in(fold(stack_of("rw"))).empty());
  CHECK(repeats_in(fold(stack_of("rrsss"))) == "2x4 3x4");
  CHECK(repeats_in(fold(stack_of("oo"))).empty());
  CHECK(repeats_in(fold(stack_of("rrrwww"))) == "3x4 3x4");
}

TEST_CASE("Unfolding any stack gives its wiring back") {
  check_property(300, [] {
    std::string letters;
    for (int runs = draw(1, 4); runs > 0; --runs) {
      std::string period(draw(1, 2), ' ');
      for (char& letter : period) letter = draw_from<char>({'r', 'g', 's', 'e', 'f', 'w', 'o'});
      for (int repeats = draw(1, 4); repeats > 0; --repeats) letters += period;
    }
    RC_LOG() << letters;
    const Graph graph = stack_of(letters);
    Unfolder(graph).check();
  });
}

}  // namespace
}  // namespace shardplan
