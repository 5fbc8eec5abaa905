// Turns cells into bit boards, and moves them in pieces of 16.
// Included once for each of Highway's targets.
#if defined(TENSORD_BOARDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_BOARDS_INL_H
#undef TENSORD_BOARDS_INL_H
#else
#define TENSORD_BOARDS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <cstring>

#include "kernels/cpu/loops/grid.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using grid::Color;
using grid::Item;
using grid::Label;

// So many cells of a row are one vector. A wider grid is taken in strips.
inline constexpr int kStrip = 32;

template <typename Tag>
HWY_INLINE Board BitsOf(Tag d, hn::Mask<Tag> mask) {
  Board bits = 0;
  hn::StoreMaskBits(d, mask, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

template <int kCells = kBoardCells, typename T>
HWY_INLINE Board Same(const T* a, const T* b) {
  const hn::CappedTag<T, kCells> d;
  Board board = 0;
  for (size_t i = 0; i < kCells; i += hn::Lanes(d)) {
    board |= BitsOf(d, hn::Eq(hn::LoadU(d, a + i), hn::LoadU(d, b + i))) << i;
  }
  return board;
}

template <int kCells = kBoardCells>
HWY_INLINE Board Colored(const Color* cells, Color color) {
  const hn::CappedTag<Color, kCells> d;
  Board board = 0;
  for (size_t i = 0; i < kCells; i += hn::Lanes(d)) {
    board |= BitsOf(d, hn::Eq(hn::LoadU(d, cells + i), hn::Set(d, color))) << i;
  }
  return board;
}

template <int kCells = kBoardCells>
HWY_INLINE Board Present(const Color* cells) {
  const hn::CappedTag<Color, kCells> d;
  Board board = 0;
  for (size_t i = 0; i < kCells; i += hn::Lanes(d)) {
    board |= BitsOf(d, hn::Gt(hn::LoadU(d, cells + i), hn::Set(d, grid::kAbsent))) << i;
  }
  return board;
}

// The first of at least one cell.
template <int kCells = kBoardCells>
HWY_INLINE Board First(int count) {
  return ~Board{0} >> (kBoardCells - grid::Least(count, kCells));
}

// The cells of one column, board after board.
class Column {
 public:
  Column(int x, int width)
      : comb_(kCombs[grid::Least(width, kBoardCells)]), width_(width), at_(x) {}

  Board Next() {
    const Board board = at_ < kBoardCells ? comb_ << at_ : 0;
    at_ += std::popcount(board) * width_ - kBoardCells;
    return board;
  }

 private:
  static constexpr auto kCombs = [] {
    std::array<Board, kBoardCells + 1> combs = {};
    for (int width = 1; width <= kBoardCells; ++width) {
      for (int i = 0; i < kBoardCells; i += width) combs[width] |= Board{1} << i;
    }
    return combs;
  }();

  Board comb_;
  int width_;
  int at_;
};

// Every processor has vectors of this size, and most can permute them at will.
inline constexpr int kPiece = 16;
using Piece [[gnu::vector_size(kPiece)]] = Color;

HWY_INLINE Piece LoadPiece(const void* from) {
  Piece piece;
  std::memcpy(&piece, from, kPiece);
  return piece;
}

HWY_INLINE void StorePiece(void* to, Piece piece) { std::memcpy(to, &piece, kPiece); }

// The positions are from 0 to 15.
HWY_INLINE Piece Pick(Piece from, Piece positions) {
  Piece picked = {};
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < kPiece; ++i) picked[i] = from[positions[i]];
#else
  const hn::Full128<Color> d;
  hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, reinterpret_cast<const Color*>(&from)),
                                  hn::LoadU(d, reinterpret_cast<const Color*>(&positions))),
             d, reinterpret_cast<Color*>(&picked));
#endif
  return picked;
}

// Pairs up the bytes of the first or the second halves.
template <int kHalf>
HWY_INLINE Piece Zip(Piece a, Piece b) {
  constexpr int kA = 8 * kHalf;
  constexpr int kB = kA + kPiece;
  return __builtin_shufflevector(a, b, kA, kB, kA + 1, kB + 1, kA + 2, kB + 2, kA + 3, kB + 3,
                                 kA + 4, kB + 4, kA + 5, kB + 5, kA + 6, kB + 6, kA + 7, kB + 7);
}

}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
