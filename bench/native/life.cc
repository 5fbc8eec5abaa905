// Conway's rule on a periodic grid of 512x512, written by hand for that rule and that size: a bit
// for each cell, a vector for each row, one core, and in place.

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "bench/native/worker.h"

namespace tensord::bench {
namespace {

constexpr int kSide = 512;
constexpr int kSteps = 1000;
constexpr int kWords = 8;

// Cell x is bit x / 8 of word x % 8, so its neighbours are the same bit of the words beside it.
using Row = uint64_t __attribute__((vector_size(kSide / 8)));

// For each cell, a count from 0 to 3.
struct Count {
  Row ones;
  Row twos;
};

Count Add(const Row& a, const Row& b, const Row& c) { return {a ^ b ^ c, (a & b) | (c & (a | b))}; }

// Each cell with the two beside it.
Count Across(const Row& row) {
  const Row up = row << 1 | row >> 63;
  const Row down = row >> 1 | row << 63;
  return Add(__builtin_shufflevector(up, row, 7, 8, 9, 10, 11, 12, 13, 14), row,
             __builtin_shufflevector(row, down, 1, 2, 3, 4, 5, 6, 7, 8));
}

struct Grid {
  // The last is a copy of the first, from before the step.
  Row rows[kSide + 1];

  void Step() {
    rows[kSide] = rows[0];
    Count above = Across(rows[kSide - 1]);
    Count level = Across(rows[0]);
#pragma GCC unroll 4
    for (int y = 0; y < kSide; ++y) {
      const Count below = Across(rows[y + 1]);
      const auto [odd, carry] = Add(above.ones, level.ones, below.ones);
      const auto [twos, fours] = Add(above.twos, level.twos, below.twos);
      // A cell lives if its window holds three, or four with itself.
      const Row one_pair = (carry ^ twos) & ~fours;
      const Row two_pairs = ~(carry ^ twos) & (carry ^ fours);
      rows[y] = (odd & one_pair) | (~odd & two_pairs & rows[y]);
      above = level;
      level = below;
    }
  }
};

// Packing the cells and unpacking them is not timed.
void Life(const Inputs& inputs, const Serve& serve) {
  const std::span<const uint8_t> cells = inputs.at(0).values<uint8_t>();
  if (std::ssize(cells) != int64_t{kSide} * kSide) {
    throw std::invalid_argument("the grid is not 512x512");
  }
  Grid first = {};
  for (size_t i = 0; i < cells.size(); ++i) {
    first.rows[i / kSide][i % kWords] |= uint64_t{cells[i]} << (i % kSide / kWords);
  }
  Grid grid = first;
  const auto run = [&] {
    for (int step = 0; step < kSteps; ++step) grid.Step();
  };
  const auto unpack = [&] {
    std::vector<uint8_t> last(cells.size());
    for (size_t i = 0; i < last.size(); ++i) {
      last[i] = grid.rows[i / kSide][i % kWords] >> (i % kSide / kWords) & 1;
    }
    return Array(last, inputs[0].shape());
  };
  serve({.reset = [&] { grid = first; }, .run = run, .result = unpack});
}

}  // namespace
}  // namespace tensord::bench

int main(int argc, char** argv) {
  using namespace tensord::bench;
  return WorkerMain(argc, argv, {{"life", Life}});
}
