// Makes a Reducer and a Scanner out of a rule. Included once for each of Highway's targets.
#if defined(TENSORD_RULE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_RULE_INL_H
#undef TENSORD_RULE_INL_H
#else
#define TENSORD_RULE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <concepts>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {

// A rule is a reduction of `Element`s, whose state is a `Value` and an `Extra`. `Fold` takes a run
// of elements, `Absorb` one, and `Merge` the state of later ones. `kNeutral` changes no element,
// where a sum's `kStart` would change -0.0. Only a rule with `kAnyOrder` may get its elements out
// of order, and one with `kInOrder` is never merged.

enum class Nothing : uint8_t {};

template <typename Rule>
struct Loops {
  using Element = typename Rule::Element;
  using Value = typename Rule::Value;
  using Extra = typename Rule::Extra;
  static constexpr bool kAnyOrder = requires { requires Rule::kAnyOrder; };
  static constexpr bool kInOrder = requires { requires Rule::kInOrder; };

  static Value* Values(Partials partials) { return static_cast<Value*>(partials.value); }
  static Extra* Extras(Partials partials) { return static_cast<Extra*>(partials.extra); }

  static void StartAt(Value value, Partials p, int64_t count) {
    for (int64_t i = 0; i < count; ++i) Values(p)[i] = value;
    for (int64_t i = 0; i < count; ++i) Extras(p)[i] = {};
  }

  static void Start(Partials p, int64_t count) { StartAt(Rule::kStart, p, count); }
  static void StartScan(Partials p, int64_t count) { StartAt(Rule::kNeutral, p, count); }

  // Rows that are shorter than this fill no vector, so they are transposed.
  static constexpr int64_t kFewestColumns = 32;

  static void FoldAcross(Partials p, const void* x, int64_t rows, int64_t columns,
                         int64_t position) {
    constexpr int64_t kRows = 64;
    const CopyLoop copy = FindCopy(sizeof(Element));
    alignas(kCacheLine) Element turned[kFewestColumns * kRows];
    for (int64_t row = 0; row < rows; row += kRows) {
      const int64_t count = std::min(kRows, rows - row);
      Element* first = static_cast<Element*>(const_cast<void*>(x)) + row * columns;
      copy({turned, count, 1}, {first, 1, columns}, columns, count);
      Absorb({Values(p) + row, Extras(p) + row}, turned, count, count, columns, position);
    }
  }

  static void Fold(Partials p, const void* x, int64_t rows, int64_t columns, int64_t position) {
    if (columns < kFewestColumns) return FoldAcross(p, x, rows, columns, position);
    for (int64_t row = 0; row < rows; ++row) {
      const Element* elements = static_cast<const Element*>(x) + row * columns;
      Rule::Fold(Values(p)[row], Extras(p)[row], elements, columns, position);
    }
  }

  // Of columns that are `gap` elements apart.
  template <int kColumns>
  static HWY_INLINE void AbsorbSome(Partials p, const Element* x, int64_t gap, int64_t rows,
                                    int64_t position) {
    TENSORD_INDEPENDENT
    for (int64_t i = 0; i < rows; ++i) {
      Value value = Values(p)[i];
      Extra extra = Extras(p)[i];
      for (int j = 0; j < kColumns; ++j) Rule::Absorb(value, extra, x[j * gap + i], position);
      Values(p)[i] = value;
      if constexpr (!std::same_as<Extra, Nothing>) Extras(p)[i] = extra;
    }
  }

  static HWY_NOINLINE void Absorb(Partials p, const void* x, int64_t pitch, int64_t rows,
                                  int64_t columns, int64_t position) {
    const auto* elements = static_cast<const Element*>(x);
    int64_t at = 0;
    if constexpr (kAnyOrder) {
      // A core reads four distant streams of memory twice as fast as one.
      const int64_t quarter = columns / 4;
      for (; at < quarter; ++at) AbsorbSome<4>(p, elements + at * pitch, quarter * pitch, rows, 0);
      at = 4 * quarter;
    } else if constexpr (kInOrder) {
      for (; at + 4 <= columns; at += 4) AbsorbSome<4>(p, elements + at * pitch, pitch, rows, 0);
    }
    for (; at < columns; ++at) AbsorbSome<1>(p, elements + at * pitch, 0, rows, position + at);
  }

  static void Merge(Partials p, Partials later, int64_t count) {
    TENSORD_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      Rule::Merge(Values(p)[i], Extras(p)[i], Values(later)[i], Extras(later)[i]);
    }
  }

  static void Finish(void* out, Partials p, int64_t count) {
    auto* results = static_cast<decltype(Rule::Result({}, {}))*>(out);
    TENSORD_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) results[i] = Rule::Result(Values(p)[i], Extras(p)[i]);
  }

  static void Along(Partials p, void* out, const void* x, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      Value value = Values(p)[row];
      Extra extra = Extras(p)[row];
      for (int64_t i = row * columns; i < (row + 1) * columns; ++i) {
        Rule::Absorb(value, extra, static_cast<const Element*>(x)[i], 0);
        static_cast<Element*>(out)[i] = Rule::Result(value, extra);
      }
      Values(p)[row] = value;
      Extras(p)[row] = extra;
    }
  }

  static void Across(Partials p, void* out, const void* x, int64_t rows, int64_t columns) {
    for (int64_t first = 0; first < rows * columns; first += rows) {
      TENSORD_INDEPENDENT
      for (int64_t i = 0; i < rows; ++i) {
        Rule::Absorb(Values(p)[i], Extras(p)[i], static_cast<const Element*>(x)[first + i], 0);
        static_cast<Element*>(out)[first + i] = Rule::Result(Values(p)[i], Extras(p)[i]);
      }
    }
  }

  static constexpr Reducer kReducer = {Start, Fold, Absorb, Merge, Finish, kInOrder};
  static constexpr Scanner kScanner = {
      {StartScan, Fold, Absorb, Merge, Finish, kInOrder}, Along, Across};
};

}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
