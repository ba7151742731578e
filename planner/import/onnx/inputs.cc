#include "planner/import/onnx/inputs.h"

#include <algorithm>

#include "base/errors.h"
#include "base/printable.h"
#include "base/text.h"
#include "base/within.h"
#include "planner/import/onnx/value.h"

namespace shardplan::onnx_import {
namespace {

constexpr int kMostInputs = 10'000;

bool mentions(const std::string& symbol, std::string_view word) {
  return lower_case(symbol).find(word) != std::string::npos;
}

bool is_sum(const std::string& symbol) { return mentions(symbol, "+"); }

// A cache's length is not the sequence's.
bool may_be_sequence(const std::string& symbol) {
  return !is_sum(symbol) && !mentions(symbol, "past") && !mentions(symbol, "total");
}

bool is_sequence_first(const std::vector<Length>& shape) {
  return count(shape) > 1 &&
         (mentions(shape[0].symbol, "seq") || mentions(shape[1].symbol, "batch"));
}

}  // namespace

Inputs::Inputs(const Body& body, const Sizes& sizes) : lengths_(sizes.named) {
  read_inputs(body);
  find_roles();
  for (const std::string& symbol : sequence_symbols_) {
    if (sizes.sequence_length > 0) lengths_.emplace(symbol, sizes.sequence_length);
  }
  settle_batch(sizes);
  check_known(sizes);
  check_settled();
}

// Older files list their initializers among the inputs.
void Inputs::read_inputs(const Body& body) {
  std::set<std::string> stored;
  for (const Stored& initializer : body.initializers) stored.insert(initializer.name);
  std::set<std::string> convolved;
  for (const Node& node : body.nodes) {
    if (node.type == "Conv" && !node.inputs.empty()) convolved.insert(node.inputs.front());
  }
  for (const Declared& declared : body.inputs) {
    if (stored.contains(declared.name)) continue;
    const std::string place = "input " + in_quotes(declared.name);
    if (!declared.shape) refuse("{} is not a tensor with a number of dimensions", place);
    if (count(inputs_) == kMostInputs)
      refuse("it has more than the limit of {} inputs", kMostInputs);
    within(place, [&] { check_lengths(Shape(declared.shape->size(), 1)); });
    Input input = {declared.name, within(place, [&] { return dtype_of(declared.type); }),
                   *declared.shape, convolved.contains(declared.name)};
    for (int dim = 0; dim < count(input.shape); ++dim) {
      Length& length = input.shape[dim];
      if (!length.fixed && length.symbol.empty())
        length.symbol = fmt::format("{}:{}", input.name, dim);
    }
    inputs_.push_back(std::move(input));
  }
  if (inputs_.empty()) refuse("the model has no inputs");
}

// By name. Failing that, the batch comes first and a sequence of tokens second, unless the name of
// the other one says that they are swapped.
void Inputs::find_roles() {
  std::set<std::string> first;
  std::set<std::string> second;
  for (const Input& input : inputs_) {
    for (int dim = 0; dim < count(input.shape); ++dim) {
      const std::string& symbol = input.shape[dim].symbol;
      if (input.shape[dim].fixed || !may_be_sequence(symbol)) continue;
      if (mentions(symbol, "batch")) {
        batch_symbols_.insert(symbol);
      } else if (mentions(symbol, "seq")) {
        sequence_symbols_.insert(symbol);
      } else if (dim < 2 && is_sequence_first(input.shape)) {
        (dim == 0 ? second : first).insert(symbol);
      } else if (dim == 0) {
        first.insert(symbol);
      } else if (dim == 1 && (!is_floating(input.dtype) || count(input.shape) == 3)) {
        second.insert(symbol);
      }
    }
  }
  if (batch_symbols_.empty()) batch_symbols_ = first;
  if (sequence_symbols_.empty()) sequence_symbols_ = second;
  for (const std::string& symbol : batch_symbols_) sequence_symbols_.erase(symbol);
}

// Among several symbols that may be the batch, one that is set to another length is not.
void Inputs::settle_batch(const Sizes& sizes) {
  if (!has_open_batch()) {
    // A scalar or a list, such as a diffusion model's time step, may come before the samples.
    const std::vector<Length>& shape = std::ranges::max_element(inputs_, {}, [](const Input& x) {
                                         return std::min(count(x.shape), 2);
                                       })->shape;
    batch_ = shape.empty() ? 1 : shape.front().fixed.value_or(1);
    return;
  }
  const auto is_set = [&](const std::string& symbol) { return sizes.named.contains(symbol); };
  const std::string symbol = *batch_symbols_.begin();
  batch_ =
      std::ranges::all_of(batch_symbols_, is_set) ? sizes.named.at(symbol) : sizes.global_batch;
  if (batch_ < 1) {
    refuse("the batch dimension {} has no length; give global_batch (--global-batch)",
           in_quotes(symbol));
  }
  std::erase_if(batch_symbols_, [&](const std::string& other) {
    return is_set(other) && lengths_[other] != batch_;
  });
}

void Inputs::check_known(const Sizes& sizes) const {
  std::set<std::string> symbols;
  for (const Input& input : inputs_) {
    for (const Length& length : input.shape) {
      if (length.fixed) continue;
      symbols.insert(length.symbol);
      for (const std::string_view term : split_text(length.symbol, '+')) {
        if (!parse_integer(term)) symbols.emplace(term);
      }
    }
  }
  for (const auto& [name, length] : sizes.named) {
    if (symbols.contains(name)) continue;
    const std::vector<std::string> known(symbols.begin(), symbols.end());
    refuse("dimensions (--dim): no input has a dimension {}; {}", in_quotes(name),
           known.empty() ? "all are fixed" : printable(suggestion(name, known)));
  }
}

void Inputs::check_settled() const {
  for (const Input& input : inputs_) {
    for (const Length& length : input.shape) {
      if (length_of(length, batch_)) continue;
      refuse(
          "input {}: the dimension {} has no length; give {}", in_quotes(input.name),
          in_quotes(length.symbol),
          sequence_symbols_.contains(length.symbol)
              ? "sequence_length (--seq-len)"
              : fmt::format("it among the dimensions (--dim {})", in_quotes(length.symbol + "=N")));
    }
  }
}

// A symbol may be a sum of others and of numbers, such as "past + 1".
std::optional<int64_t> Inputs::length_of(const Length& length, int64_t batch) const {
  if (length.fixed) return length.fixed;
  const auto named = [&](const std::string& symbol) -> std::optional<int64_t> {
    if (batch_symbols_.contains(symbol)) return batch;
    const auto found = lengths_.find(symbol);
    return found == lengths_.end() ? std::nullopt : std::optional(found->second);
  };
  if (named(length.symbol) || !is_sum(length.symbol)) return named(length.symbol);
  int64_t sum = 0;
  for (const std::string_view term : split_text(length.symbol, '+')) {
    const auto number = parse_integer(term) ? parse_integer(term) : named(std::string(term));
    if (!number) return std::nullopt;
    sum = checked_add(sum, *number);
  }
  return sum;
}

std::optional<Shape> Inputs::shape_of(const Declared& declared, int64_t batch) const {
  if (!declared.shape) return std::nullopt;
  Shape shape;
  for (const Length& length : *declared.shape) {
    const std::optional<int64_t> settled = length_of(length, batch);
    if (!settled) return std::nullopt;
    shape.push_back(*settled);
  }
  return shape;
}

std::optional<int> Inputs::batch_dim(const Input& input) const {
  for (int dim = 0; dim < count(input.shape); ++dim) {
    const Length& length = input.shape[dim];
    if (has_open_batch() ? batch_symbols_.contains(length.symbol)
                         : dim == 0 && length.fixed == batch_) {
      return dim;
    }
  }
  return std::nullopt;
}

// An image's is its height.
std::optional<int> Inputs::sequence_dim(const Input& input) const {
  const int rank = count(input.shape);
  for (int dim = 0; dim < rank; ++dim) {
    if (sequence_symbols_.contains(input.shape[dim].symbol)) return dim;
  }
  if (batch_dim(input) != 0 || rank < (is_floating(input.dtype) ? 3 : 2)) return std::nullopt;
  return rank > 3 || (rank == 3 && input.has_channels_first) ? 2 : 1;
}

std::vector<Tensor> Inputs::tensors(int64_t batch) const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs_.size());
  for (const Input& input : inputs_) {
    Tensor tensor = {.name = input.name,
                     .shape = shape_of({.shape = input.shape}, batch).value_or(Shape()),
                     .dtype = input.dtype,
                     .kind = TensorKind::kInput,
                     .batch_dim = batch_dim(input),
                     .sequence_dim = sequence_dim(input)};
    if (tensor.batch_dim) tensor.shape[*tensor.batch_dim] = batch;
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace shardplan::onnx_import
