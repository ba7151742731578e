#include "planner/solver/wide/network.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

namespace shardplan::solver {
namespace {

// Measured on the contest's graphs, in the units of work: a vector of eight entries takes about as
// long as two scalar ones, and a message's upkeep as long as this many.
constexpr int kEntriesPerWork = 4;
constexpr int kWorkPerMessage = 40;

struct Table {
  const Cost* costs = nullptr;
  int by_from = 0;  // in Network::tables, with a row for each option of that end
  int by_to = -1;
  float strength = 0;
};

float capped(Cost cost, const Network& network) {
  return static_cast<float>(std::min(cost, network.ceiling + 1));
}

// Padding repeats the last column, so it never holds a lower minimum. Returns where the rows begin.
int add_rows(const Arc& arc, int rows, int columns, Network& network) {
  const int first = count(network.tables);
  const int width = kernels::padded(columns);
  network.tables.resize(first + (static_cast<size_t>(rows) * width));
  auto entry = network.tables.begin() + first;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < width; ++column) {
      *entry++ = capped(arc.at(row, std::min(column, columns - 1)), network);
    }
  }
  return first;
}

float mean_entry(const Link& link, const Network& network) {
  double sum = 0;
  for (const Cost cost : link.costs) sum += capped(cost, network);
  return static_cast<float>(sum / count(link.costs));
}

// By link: the first link with an equal table. Repeated layers have many.
std::vector<int> first_equals(const Model& model) {
  std::unordered_map<int, std::unordered_map<std::string_view, int>> by_rows_and_bytes;
  std::vector<int> firsts;
  firsts.reserve(model.links.size());
  for (const Link& link : model.links) {
    const std::string_view bytes(reinterpret_cast<const char*>(link.costs.data()),
                                 link.costs.size_bytes());
    firsts.push_back(
        by_rows_and_bytes[model.options(link.from)].emplace(bytes, count(firsts)).first->second);
  }
  return firsts;
}

// By link. Tables lie in the order in which a forward and then a backward pass first read them, so
// that the processor fetches them ahead.
std::vector<Table> add_tables(Network& network) {
  const Model& model = *network.model;
  const std::vector<int> firsts = first_equals(model);
  std::vector<Table> tables(firsts.size());
  for (int index = 0; index < count(firsts); ++index) {
    const Link& link = model.links[index];
    network.floor = add_cost(network.floor, std::ranges::min(link.costs));
    if (firsts[index] != index) continue;
    const int columns = model.options(link.to);
    tables[index] = {.costs = link.costs.data(),
                     .by_from = add_rows({link.costs.data(), link.to, columns, 1},
                                         model.options(link.from), columns, network),
                     .strength = mean_entry(link, network)};
  }
  std::vector<int> backward(firsts.size());
  std::iota(backward.begin(), backward.end(), 0);
  std::ranges::stable_sort(backward, std::greater(),
                           [&](int index) { return model.links[index].to; });
  for (const int index : backward) {
    const Link& link = model.links[index];
    Table& table = tables[firsts[index]];
    if (table.by_to >= 0) continue;
    const int rows = model.options(link.to);
    table.by_to =
        add_rows({link.costs.data(), link.from, 1, rows}, rows, model.options(link.from), network);
  }
  for (int index = 0; index < count(firsts); ++index) tables[index] = tables[firsts[index]];
  return tables;
}

void add_vertices(const std::vector<Table>& tables, Network& network) {
  const Model& model = *network.model;
  for (int index = 0; index < count(model.links); ++index) {
    const Link& link = model.links[index];
    for (const auto& [end, side] : {std::pair(link.from, kLater), std::pair(link.to, kEarlier)}) {
      Vertex& vertex = network.vertices[end];
      ++vertex.neighbours[side];
      vertex.pull += tables[index].strength;
      vertex.work += ((count(link.costs) / kEntriesPerWork) + kWorkPerMessage) / 2;
    }
  }
  for (int variable = 0; variable < model.variables(); ++variable) {
    Vertex& vertex = network.vertices[variable];
    vertex.options = model.options(variable);
    vertex.first = count(network.costs);
    vertex.work += kWorkPerMessage;
    for (const Cost cost : model.costs[variable]) network.costs.push_back(capped(cost, network));
    network.costs.resize(vertex.first + vertex.width(), kernels::kBarred);
    for (const Side side : {kEarlier, kLater}) {
      vertex.inbox[side] = network.inbox_sizes[side];
      network.inbox_sizes[side] += vertex.neighbours[side] * vertex.width();
    }
    network.floor = add_cost(network.floor, std::ranges::min(model.costs[variable]));
    network.widest = std::max(network.widest, vertex.width());
    network.pass_work += vertex.work;
  }
}

// narrow() lists links by their earlier end, so each variable meets its earlier neighbours first.
void add_links(const std::vector<Table>& tables, Network& network) {
  const std::vector<Link>& links = network.model->links;
  const std::vector<Vertex>& vertices = network.vertices;
  network.arcs = Lists<Arc>(network.variables(), [&](const auto& add) {
    for (int index = 0; index < count(links); ++index) {
      const auto [from, to, _] = links[index];
      add(from, Arc{tables[index].costs, to, vertices[to].options, 1});
      add(to, Arc{tables[index].costs, from, 1, vertices[to].options});
    }
  });
  network.strengths = Lists<float>(network.variables(), [&](const auto& add) {
    for (int index = 0; index < count(links); ++index) {
      for (const int end : {links[index].from, links[index].to}) add(end, tables[index].strength);
    }
  });
  network.wires = Lists<kernels::Wire>(network.variables(), [&](const auto& add) {
    std::vector<Vertex> unfilled = vertices;
    const auto wire_to = [&](int end, Side from_side, int table) {
      const int width = vertices[end].width();
      int& inbox = unfilled[end].inbox[from_side];
      return kernels::Wire{end, width, table, std::exchange(inbox, inbox + width)};
    };
    for (int index = 0; index < count(links); ++index) {
      add(links[index].from, wire_to(links[index].to, kEarlier, tables[index].by_from));
      add(links[index].to, wire_to(links[index].from, kLater, tables[index].by_to));
    }
  });
}

}  // namespace

Network::Network(const Model& reduced)
    : model(&reduced),
      vertices(reduced.costs.size()),
      loads(loads_by_variable(reduced)),
      ceiling(cost_ceiling(reduced)),
      floor(reduced.fixed_cost) {
  const std::vector<Table> by_link = add_tables(*this);
  add_vertices(by_link, *this);
  add_links(by_link, *this);
}

}  // namespace shardplan::solver
