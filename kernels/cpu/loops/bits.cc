#include "kernels/cpu/loops/bits.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/loops/scalar_ops.h"
#include "kernels/ir/circuit.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/bits.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using WordTag = hn::ScalableTag<uint32_t>;
using Words = hn::Vec<WordTag>;

template <int kAnswers>
HWY_INLINE Words LookUp() {
  return hn::Set(WordTag(), kAnswers == 0 ? 0 : ~0U);
}

// The first input chooses between the two halves of the answers.
template <int kAnswers, typename... Rest>
HWY_INLINE Words LookUp(Words first, Rest... rest) {
  constexpr int kHalf = 1 << sizeof...(rest);
  constexpr int kAll = (1 << kHalf) - 1;
  constexpr int kLow = kAnswers & kAll;
  constexpr int kHigh = kAnswers >> kHalf;
  if constexpr (kLow == kHigh) {
    return LookUp<kLow>(rest...);
#if HWY_TARGET == HWY_AVX3
  } else if constexpr (sizeof...(rest) == 2) {
    // Where the last input does not matter, it is not loaded.
    constexpr bool kReadsLast = ((kAnswers >> 1 ^ kAnswers) & 0x55) != 0;
    const Words others[] = {rest...};
    return {_mm512_ternarylogic_epi32(first.raw, others[0].raw, others[kReadsLast].raw, kAnswers)};
#endif
  } else if constexpr (kHigh == 0) {
    return hn::AndNot(first, LookUp<kLow>(rest...));
  } else if constexpr (kHigh == kAll) {
    return hn::Or(first, LookUp<kLow>(rest...));
  } else {
    return hn::Xor(LookUp<kLow>(rest...), hn::And(first, LookUp<kLow ^ kHigh>(rest...)));
  }
}

template <int kAnswers>
void LookUpAll(uint32_t* out, const uint32_t* a, const uint32_t* b, const uint32_t* c,
               int64_t count) {
  const WordTag d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t pair = 0; pair < count; pair += 2 * lanes) {
    for (const int64_t at : {pair, pair + lanes}) {
      hn::Store(LookUp<kAnswers>(hn::LoadU(d, a + at), hn::LoadU(d, b + at), hn::LoadU(d, c + at)),
                d, out + at);
    }
  }
}

template <int... kAnswers>
constexpr std::array<TableLoop, sizeof...(kAnswers)> TableLoops(
    std::integer_sequence<int, kAnswers...> /*answers*/) {
  return {LookUpAll<kAnswers>...};
}

TableLoop ChooseTableLoop(uint8_t answers) {
  static constexpr auto kLoops = TableLoops(std::make_integer_sequence<int, 256>());
  return kLoops[answers];
}

void ShiftRows(uint32_t* west, uint32_t* east, const uint32_t* words, const uint32_t* starts,
               int64_t count, const ir::Cells& cells) {
  constexpr int kTop = ir::kWordCells - 1;
  const int64_t across = RowWords(cells) - 1;
  const int last = LastBit(cells);
  const auto wraps = static_cast<uint32_t>(cells.periodic);
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t from_west =
        (starts[i] & words[i + across] >> last & wraps) | (~starts[i] & words[i - 1] >> kTop);
    const uint32_t from_east = (starts[i + 1] & (words[i - across] & wraps) << last) |
                               (~starts[i + 1] & words[i + 1] << kTop);
    west[i] = words[i] << 1 | from_west;
    east[i] = words[i] >> 1 | from_east;
  }
}

// Highway numbers a mask's bits from the lowest of the first byte, as little-endian words do.
using ByteTag = hn::ScalableTag<uint8_t>;
constexpr auto kByteLanes = static_cast<int64_t>(hn::MaxLanes(ByteTag()));

// How many cells of a row fill whole vectors and whole words.
int64_t WholeCells(int64_t width) {
  constexpr int64_t kUnit = std::max<int64_t>(kByteLanes, ir::kWordCells);
  return kByteLanes < 8 ? 0 : width / kUnit * kUnit;
}

void PackCells(uint32_t* words, const uint8_t* booleans, int64_t width) {
  const ByteTag d;
  const int64_t whole = WholeCells(width);
  for (int64_t x = 0; x < whole; x += kByteLanes) {
    uint8_t bits[8];
    hn::StoreMaskBits(d, hn::Ne(hn::LoadU(d, booleans + x), hn::Zero(d)), bits);
    std::memcpy(reinterpret_cast<uint8_t*>(words) + x / 8, bits, kByteLanes / 8);
  }
  for (int64_t x = whole; x < width; x += ir::kWordCells) {
    const int64_t bits = std::min<int64_t>(width - x, ir::kWordCells);
    uint32_t word = 0;
    for (int bit = 0; bit < bits; ++bit) word |= uint32_t{booleans[x + bit] != 0} << bit;
    words[x / ir::kWordCells] = word;
  }
}

void UnpackCells(uint8_t* booleans, const uint32_t* words, int64_t width) {
  const ByteTag d;
  const int64_t whole = WholeCells(width);
  for (int64_t x = 0; x < whole; x += kByteLanes) {
    uint8_t bits[8] = {};
    std::memcpy(bits, reinterpret_cast<const uint8_t*>(words) + x / 8, kByteLanes / 8);
    hn::StoreU(hn::IfThenElseZero(hn::LoadMaskBits(d, bits), hn::Set(d, 1)), d, booleans + x);
  }
  for (int64_t x = whole; x < width; ++x) {
    booleans[x] = words[x / ir::kWordCells] >> x % ir::kWordCells & 1;
  }
}

void DrawCells(uint32_t* words, uint64_t key, uint64_t counter, const ir::Cells& cells) {
  constexpr int64_t kPiece = 256;
  const auto chance = static_cast<uint64_t>(cells.chance);
  for (int64_t x = 0; x < cells.width; x += kPiece) {
    const int64_t count = std::min(kPiece, cells.width - x);
    uint8_t changes[kPiece];
    for (int64_t i = 0; i < count; ++i) {
      changes[i] = Philox(key, counter + x + i) >> (64 - ir::kChanceBits) < chance ? 1 : 0;
    }
    PackCells(words + x / ir::kWordCells, changes, count);
  }
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseTableLoop);
HWY_EXPORT(ShiftRows);
HWY_EXPORT(PackCells);
HWY_EXPORT(UnpackCells);
HWY_EXPORT(DrawCells);

TableLoop FindTableLoop(uint8_t answers) { return HWY_DYNAMIC_DISPATCH(ChooseTableLoop)(answers); }

void FindNeighbours(uint32_t* west, uint32_t* east, const uint32_t* words, const uint32_t* starts,
                    int64_t count, const ir::Cells& cells) {
  HWY_DYNAMIC_DISPATCH(ShiftRows)(west, east, words, starts, count, cells);
}

void PackRow(uint32_t* words, const uint8_t* booleans, int64_t width) {
  HWY_DYNAMIC_DISPATCH(PackCells)(words, booleans, width);
}

void UnpackRow(uint8_t* booleans, const uint32_t* words, int64_t width) {
  HWY_DYNAMIC_DISPATCH(UnpackCells)(booleans, words, width);
}

void DrawRow(uint32_t* words, uint64_t key, uint64_t counter, const ir::Cells& cells) {
  HWY_DYNAMIC_DISPATCH(DrawCells)(words, key, counter, cells);
}

}  // namespace tensord::kernels::cpu
#endif
