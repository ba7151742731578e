#include "planner/solver/exact/elimination.h"

#include <algorithm>
#include <utility>

namespace shardplan::solver {

Elimination::Elimination(const Model& model, BucketTree tree)
    : model_(&model),
      tree_(std::move(tree)),
      table_starts_(tree_.scopes.size() + 1),
      first_rows_(tree_.scopes.size()) {
  for (int table = 0; table < count(tree_.scopes); ++table) {
    int size = 1;
    for (const int variable : tree_.scope(table)) size *= model.options(variable);
    table_starts_[table + 1] = table_starts_[table] + size;
  }
  size_t rows = 0;
  for (const Bucket& bucket : tree_.buckets) {
    first_rows_[bucket.message] = rows;
    rows += static_cast<size_t>(table_size(bucket.message)) * bucket.inputs.size;
  }
  row_starts_.resize(rows);
  for (const Bucket& bucket : tree_.buckets) locate_rows(bucket);
}

// Zero if the table does not mention the variable.
int Elimination::stride_in(int table, int variable) const {
  int stride = 1;
  for (const int member : tree_.scope(table)) {
    if (member == variable) return stride;
    stride *= model_->options(member);
  }
  return 0;
}

// Each variable of the message repeats the cells so far, one stride further on for each option.
void Elimination::locate_rows(const Bucket& bucket) {
  const std::span<const int> inputs = bucket.inputs.of(tree_.inputs);
  for (size_t input = 0; input < inputs.size(); ++input) {
    int32_t* starts = &row_starts_[first_rows_[bucket.message] + input];
    starts[0] = table_starts_[inputs[input]];
    size_t located = inputs.size();
    for (const int variable : tree_.scope(bucket.message)) {
      const int stride = stride_in(inputs[input], variable);
      const size_t end = located * model_->options(variable);
      for (size_t at = located; at < end; at += inputs.size()) {
        starts[at] = starts[at - located] + stride;
      }
      located = end;
    }
  }
}

// The model's tables at these prices, and space for the messages.
std::vector<int64_t> Elimination::priced_tables(const Prices& prices) const {
  std::vector<int64_t> entries(table_starts_.back() + kernels::kRowPadding);
  const auto scaled = [&](Cost cost) { return prices.scaled(cost); };
  auto next = entries.begin();
  for (const auto costs : model_->costs) next = std::ranges::transform(costs, next, scaled).out;
  int table = model_->variables();
  for (const Link& link : model_->links) {
    if (tree_.scope(table++).front() == link.to) {
      next = std::ranges::transform(link.costs, next, scaled).out;
      continue;
    }
    const size_t columns = model_->options(link.to);
    for (size_t column = 0; column < columns; ++column) {
      for (size_t at = column; at < link.costs.size(); at += columns)
        *next++ = scaled(link.costs[at]);
    }
  }
  if (!prices.charges_memory()) return entries;
  for (const Load& load : model_->loads) {
    int64_t* own = &entries[table_starts_[load.variable]];
    for (int option = 0; option < count(load.usages); ++option) {
      own[option] = add_priced(own[option], prices.charge(load, option));
    }
  }
  return entries;
}

// Last eliminated first, each variable takes its best option given those already chosen.
Choices Elimination::cheapest_choices(std::span<const int64_t> entries) const {
  Choices choices(tree_.order.size());
  std::vector<int64_t> sums;
  for (int position = count(choices) - 1; position >= 0; --position) {
    const int variable = tree_.order[position];
    sums.assign(model_->options(variable), 0);
    for (const int32_t row : cell(variable, [&](int other) { return choices[other]; }).rows) {
      for (int option = 0; option < count(sums); ++option) {
        sums[option] = add_priced(sums[option], entries[row + option]);
      }
    }
    choices[variable] = static_cast<int>(std::ranges::min_element(sums) - sums.begin());
  }
  return choices;
}

Relaxation Elimination::relax(Prices prices, Budget& budget) const {
  budget.spend(tree_.work + model_->points());
  std::vector<int64_t> entries = priced_tables(prices);
  int64_t total = prices.scaled(model_->fixed_cost);
  for (const int variable : tree_.order) {
    const Bucket& bucket = tree_.buckets[variable];
    const std::span<int64_t> message =
        std::span(entries).subspan(table_starts_[bucket.message], table_size(bucket.message));
    kernels::min_plus({.entries = entries.data(),
                       .starts = first_row_of(bucket),
                       .per_cell = bucket.inputs.size,
                       .length = model_->options(variable)},
                      message);
    if (tree_.scope(bucket.message).empty()) total = add_priced(total, message.front());
  }
  Choices choices = cheapest_choices(entries);
  return {std::move(prices), std::move(entries), total, std::move(choices)};
}

}  // namespace shardplan::solver
