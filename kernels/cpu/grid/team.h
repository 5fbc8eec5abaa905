// The CPU's Team, as kernels/grid/team.h describes it: one thread.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/grid/team.h"

namespace tensord::kernels::cpu {

class LoneTeam {
 public:
  using Color = grid::Color;

  explicit LoneTeam(unsigned* scratch) : scratch_(scratch) {}

  static void ForEach(int count, auto body) {
    for (int i = 0; i < count; ++i) body(i);
  }
  static void ForEachCell(int height, int width, auto body) {
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) body(y, x);
    }
  }
  static int Find(int count, auto test) {
    int i = 0;
    while (i < count && !test(i)) ++i;
    return i;
  }
  static unsigned Sum(int count, auto term) {
    unsigned sum = 0;
    for (int i = 0; i < count; ++i) sum += term(i);
    return sum;
  }
  static unsigned Max(int count, auto term) {
    unsigned greatest = 0;
    for (int i = 0; i < count; ++i) greatest = std::max<unsigned>(greatest, term(i));
    return greatest;
  }
  static void Accumulate(unsigned* words, int count) {
    std::partial_sum(words, words + count, words);
  }
  static void Add(unsigned& word, unsigned n) { word += n; }
  static void Raise(unsigned& word, unsigned n) { word = std::max(word, n); }
  static void Or(unsigned& word, unsigned n) { word |= n; }
  static void Fill(Color* to, int count, Color color) { std::memset(to, color, count); }

  static void Copy(Color* to, int pitch, int height, int width, grid::View from);
  static grid::Box Bounds(const Color* cells, int height, int width);
  static grid::Counts CountColors(const Color* cells, int count);
  int LabelRegions(const grid::Grid& g, grid::Joining joining, Color* cells, grid::Label* labels);

  unsigned* Scratch(int /*words*/) const { return scratch_; }

 private:
  unsigned* const scratch_;
};

}  // namespace tensord::kernels::cpu
