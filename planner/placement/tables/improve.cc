#include "planner/placement/tables/improve.h"

#include <algorithm>
#include <array>
#include <random>

#include "base/arithmetic.h"
#include "base/errors.h"

namespace shardplan::tables {
namespace {

constexpr std::array kSharpnesses = {3, 5, 7};
constexpr int kMostMoved = 5;
constexpr int64_t kMovesPerTable = 200;  // at each sharpness; it ends a small search early

void reseat_each(Board& board, int sharpness, const std::stop_token& stop) {
  board.focus(sharpness);
  for (int table = 0; table < count(board.seats()); ++table) {
    throw_if_stopped(stop);
    const double before = board.smooth_seconds();
    Seat old = board.take(table);
    board.put(table, board.best_seat(table).value_or(old));
    if (board.smooth_seconds() <= before) continue;
    board.take(table);
    board.put(table, std::move(old));
  }
}

class Mover {
 public:
  explicit Mover(uint64_t seed) : random_(seed) {}

  // Leaves the board as it was unless the move does no harm.
  void try_move(Board& board) {
    const double before = board.smooth_seconds();
    const std::vector<int> tables = pick_tables(board);
    std::vector<Seat> old;
    old.reserve(tables.size());
    for (const int table : tables) old.push_back(board.take(table));
    int seated = 0;
    for (; seated < count(tables); ++seated) {
      const bool is_last = seated + 1 == count(tables);
      std::optional<Seat> seat = new_seat(board, tables[seated], old[seated].option, is_last);
      if (!seat) break;
      board.put(tables[seated], std::move(*seat));
    }
    if (seated == count(tables) && board.smooth_seconds() <= before) return;
    for (int index = 0; index < seated; ++index) board.take(tables[index]);
    for (int index = 0; index < count(tables); ++index) {
      board.put(tables[index], std::move(old[index]));
    }
  }

 private:
  int below(int bound) { return static_cast<int>(random_() % static_cast<uint64_t>(bound)); }

  int table_on(const Board& board, int rank) {
    int table = 0;
    for (int tries = 0; tries < 2 * board.menu().ranks; ++tries) {
      table = below(count(board.seats()));
      if (board.holds(table, rank)) break;
    }
    return table;
  }

  std::vector<int> pick_tables(const Board& board) {
    const int slowest = (below(2) == 0 ? board.lookups() : board.exchanges()).slowest();
    const int other = below(board.menu().ranks);
    std::vector<int> tables = {table_on(board, slowest)};
    for (int more = 1 + below(kMostMoved - 1); more > 0; --more) {
      const int table = below(2) == 0 ? table_on(board, other) : below(count(board.seats()));
      if (std::ranges::find(tables, table) != tables.end()) continue;
      const int place = below(count(tables) + 1);
      tables.insert(tables.begin() + place, table);
    }
    return tables;
  }

  // The best seat on a board with gaps cuts a table finer than need be, so others are tried too.
  std::optional<Seat> new_seat(Board& board, int table, int old_option, bool is_last) {
    const int way = is_last ? 0 : below(4);
    if (way > 0) {
      const std::vector<Option>& options = board.menu().options[table];
      const int option = way == 1 ? below(count(options)) : old_option;
      const bool stays_near = options[option].cut.tier == Tier::kDevice ||
                              options[old_option].cut.tier != Tier::kDevice;
      std::optional<Seat> seat = stays_near ? board.seat_for(table, option) : std::nullopt;
      if (seat) return seat;
    }
    return board.best_seat(table);
  }

  std::mt19937_64 random_;
};

// A copy costs as much as many moves, so the best board is noted only every so often.
void keep_faster(Board& best, const Board& board) {
  if (board.step_seconds() < best.step_seconds()) best = board;
}

}  // namespace

Board reseated(Board board, const std::stop_token& stop) {
  Board best = board;
  reseat_each(board, kSharpnesses.front(), stop);
  keep_faster(best, board);
  return best;
}

Board improved(Board board, int64_t work, uint64_t seed, const std::stop_token& stop) {
  Board best = board;
  Mover mover(seed);
  const int tables = count(board.seats());
  for (const int sharpness : kSharpnesses) {
    const int64_t end = board.work() + (work / count(kSharpnesses));
    reseat_each(board, sharpness, stop);
    for (int64_t move = 0; move < kMovesPerTable * tables && board.work() < end; ++move) {
      throw_if_stopped(stop);
      if (move % (1 + (tables / 8)) == 0) {
        keep_faster(best, board);
        board.focus(sharpness);
      }
      mover.try_move(board);
    }
    keep_faster(best, board);
  }
  return best;
}

}  // namespace shardplan::tables
