#include "planner/placement/buffers/glued_search.h"

#include <map>
#include <tuple>

#include "base/arithmetic.h"

namespace shardplan::buffers {

Glued glue(const Region& region) {
  Glued glued = {.region = {.sections = region.sections}};
  std::vector<Block>& boxes = glued.region.blocks;
  std::map<std::tuple<int, int, int64_t, int64_t>, int> box_of_kind;
  glued.seats.reserve(region.blocks.size());
  for (const Block& block : region.blocks) {
    const std::tuple kind(block.first, block.last, block.alignment, block.remainder);
    const int number =
        block.fixed ? count(boxes) : box_of_kind.try_emplace(kind, count(boxes)).first->second;
    if (number == count(boxes)) boxes.emplace_back(block).size = 0;
    Block& box = boxes[number];
    glued.seats.push_back({number, ceil_div(box.size, box.alignment) * box.alignment});
    box.size = glued.seats.back().offset + block.size;
    box.pieces = {{box.first, box.last, 0, box.size}};
  }
  return glued;
}

Offsets GluedSearch::offsets() const {
  const Offsets of_boxes = search_.offsets();
  Offsets offsets;
  offsets.reserve(glued_.seats.size());
  for (const Seat& seat : glued_.seats) offsets.push_back(of_boxes[seat.block] + seat.offset);
  return offsets;
}

}  // namespace shardplan::buffers
