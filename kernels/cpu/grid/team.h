// The CPU's Team, as kernels/grid/team.h describes it: one thread.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/grid.h"
#include "kernels/grid/patches.h"

namespace tensord::kernels::cpu {

class LoneTeam {
 public:
  using Color = grid::Color;
  using Label = grid::Label;
  using Item = grid::Item;

  // One that `streams` clears room past the cache, and must be followed by FinishStreaming.
  LoneTeam(unsigned* scratch, bool streams, absl::FunctionRef<bool()> should_go_on)
      : scratch_(scratch), streams_(streams), should_go_on_(should_go_on) {}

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

  void Copy(Color* to, int pitch, int height, int width, grid::View from) {
    if (pitch != width) {
      // What lies between the rows must stay.
      MixRows<16>(to, pitch, height, width, from, grid::Overwrite());
    } else if (from.stride == 1 && from.row_stride == width) {
      std::copy_n(from.first, height * width, to);
    } else {
      loops_.copy(to, height, width, from.first, from.row_stride, from.stride);
    }
  }
  grid::Box Bounds(const Color* cells, int height, int width) const {
    return loops_.bounds(cells, height, width);
  }
  grid::Counts CountColors(const Color* cells, int count) const {
    return loops_.count_colors(cells, count);
  }
  int LabelRegions(const Item& g, grid::Joining joining, Color* cells, Label* labels) const {
    return loops_.label_regions(g, joining, cells, labels, scratch_);
  }
  unsigned* Scratch(int /*words*/) const { return scratch_; }

  // The rest overload functions of kernels/grid.

  friend bool MayGoOn(LoneTeam& team, grid::Wide cells) {
    team.patience_ -= cells;
    if (team.patience_ < 0 && team.should_go_on_()) team.patience_ = kPatience;
    return team.patience_ >= 0;
  }

  friend void Foresee(LoneTeam& /*team*/, const int* words, int count) {
    Prefetch(words, count * int64_t{sizeof(int)} + kCacheLine - 1);
  }

  friend void ClearRoom(LoneTeam& team, Color* room, int bytes) {
    if (team.streams_ && bytes >= 4 * kCacheLine) return team.loops_.stream_zeros(room, bytes);
    Fill(room, bytes, 0);
  }

  template <typename Body>
  friend void MapCells(LoneTeam& /*team*/, Color* to, int count, Body color) {
    for (int i = 0; i < count; i += 32) std::memcpy(to + i, Compute<32>(i, color).data(), 32);
  }

  template <typename Mix>
  friend void Blend(LoneTeam& /*team*/, Color* to, int pitch, int height, int width,
                    grid::View from, Mix mix) {
    MixRows<16>(to, pitch, height, width, from, [=](Color old, Color own) {
      const Color mixed = mix(old, own);
      return own < 0 ? old : mixed;
    });
  }

  template <typename Element>
  friend bool AreSame(LoneTeam& /*team*/, const Element* a, const Element* b, int count) {
    return std::memcmp(a, b, count * sizeof(Element)) == 0;
  }

  template <typename Visit>
  friend void ForEachRun(LoneTeam& team, const Item& s, Visit visit) {
    if (s.empty()) return;
    RunEnds ends[grid::kMaxArea / kBoardCells];
    team.loops_.find_runs(s, ends);
    // Divides any cell's number exactly.
    const uint64_t reciprocal = (1 << 24) / s.width + 1;
    for (int i = 0; i < s.area(); i += kBoardCells) {
      auto [firsts, lasts] = ends[i / kBoardCells];
      for (; firsts != 0; firsts &= firsts - 1, lasts &= lasts - 1) {
        const int cell = i + std::countr_zero(firsts);
        const auto y = static_cast<int>(cell * reciprocal >> 24);
        visit(grid::Run{cell, y, cell - y * s.width, i + __builtin_ctzll(lasts) + 1 - cell});
      }
    }
  }

  friend void Stretch(LoneTeam& team, Color* to, const Item& x, int n) {
    team.loops_.stretch(to, x, n);
  }
  friend void FlagVariedLines(LoneTeam& team, const grid::Grid& g, unsigned* flags) {
    team.loops_.flag_varied_lines(g, flags);
  }
  friend void MarkMatches(LoneTeam& team, const grid::Grid& g, const grid::Obj& o, Color* places) {
    team.loops_.mark_matches(g, o, places);
  }
  friend int LabelColors(LoneTeam& team, const grid::Grid& g, Color background, Color* cells,
                         Label* labels) {
    return team.loops_.label_colors(g, background, cells, labels);
  }
  friend int CopyFlagged(LoneTeam& team, const Item& s, unsigned* flags, Color* cells,
                         Label* labels) {
    return team.loops_.copy_flagged(s, flags, cells, labels);
  }

 private:
  // In cells: from tens of microseconds to a few milliseconds.
  static constexpr grid::Wide kPatience = 1 << 20;

  // The compiler makes vectors of it, since the count is fixed and nothing overlaps.
  template <int kCells>
  static std::array<Color, kCells> Compute(int first, auto color) {
    std::array<Color, kCells> cells;
#pragma GCC unroll 1
    for (int i = 0; i < kCells; ++i) cells[i] = color(first + i);
    return cells;
  }

  // Covers each row with the widest pieces that fit. The last overlaps the one before it, so it is
  // worked out first.
  template <int kCells>
  static void MixRows(Color* to, int pitch, int height, int width, grid::View from, auto mix) {
    if constexpr (kCells > 1) {
      if (width < kCells) return MixRows<kCells / 2>(to, pitch, height, width, from, mix);
    }
    for (const Color* own = from.first; height > 0; --height, to += pitch, own += from.row_stride) {
      const auto blend = [=](int x) { return mix(to[x], own[x]); };
      const auto last = Compute<kCells>(width - kCells, blend);
      for (int x = 0; x < (kCells == 16 ? width - kCells : 1); x += kCells) {
        std::memcpy(to + x, Compute<kCells>(x, blend).data(), kCells);
      }
      std::memcpy(to + width - kCells, last.data(), kCells);
    }
  }

  const GridLoops& loops_ = FindGridLoops();
  unsigned* const scratch_;
  const bool streams_;
  const absl::FunctionRef<bool()> should_go_on_;
  grid::Wide patience_ = kPatience;
};

}  // namespace tensord::kernels::cpu
