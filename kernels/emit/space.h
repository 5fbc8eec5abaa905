// A launch's axes, simplified, and the constants that tell a kernel about them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/arithmetic.h"
#include "kernels/emit/recipe.h"

namespace tensord::kernels::emit {

// The least power of two that reaches `wanted`, or `most` if that is less.
int64_t PowerOfTwo(int64_t wanted, int64_t most);

// Division needs an index's top bit clear, and a block may reach a little past the end.
inline constexpr int64_t kNarrowLimit = int64_t{1} << 30;

inline constexpr int kOutputSlot = 0;
constexpr int SlotOf(int operand) { return operand + 1; }

struct Axis {
  int64_t side;
  // By slot.
  absl::InlinedVector<int64_t, 8> strides;
};
using Axes = std::vector<Axis>;

// The geometry's axes from `begin` to `end`, but for sides of 1.
Axes AxesOf(const Geometry& geometry, int begin, int end);
int64_t SizeOf(const Axes& axes);
// How far apart neighbours lie in a slot's memory. Those of a broadcast count as the furthest.
int64_t Distance(const Axis& axis, int slot);
// Puts the axes in the order of one slot's memory.
void SortBy(Axes& axes, int slot);
// Merges neighbours that one stride can walk in every slot. It leaves at least one axis.
Axes Collapse(const Axes& axes, int slots);

// A grid of blocks, each `height` teams of `width` threads.
struct Blocks {
  int64_t count;
  int64_t width;
  int64_t height = 1;
};

// As many teams as fill a block, or as there are if that still makes whole warps.
int64_t TeamsPerBlock(int64_t width, int64_t teams);
// One thread for each.
Blocks BlocksFor(int64_t threads);

// With no constants yet.
Pass PassOver(int entry, Blocks blocks);

class Space {
 public:
  // It has `extra_slots` after the operands', with strides in the axes already.
  Space(const Geometry& geometry, const Axes& outer, const Axes& inner, int extra_slots = 0);

  int slots() const { return static_cast<int>(index_strides_.size()); }
  // With no tile yet.
  Form FormFor(Method method) const;
  // Its constants are those of `Arguments` in space.cuh and space.glsl,
  // and the caller adds any others.
  Pass MakePass(const Form& form, int entry, Blocks blocks, int64_t pieces = 1) const;

  Axes outer;
  Axes inner;

 private:
  bool NeedsWideIndices() const;

  ir::Dims index_strides_;
};

// For a kernel with one column axis, whose output is dense and takes no part in the axes.
Space RowsOfOperand(const Geometry& geometry);

void AddConstants(Pass& pass, std::initializer_list<int64_t> constants);
// What a kernel needs to divide by `value` with a multiplication.
void AddDivisor(Pass& pass, const Form& form, int64_t value);

}  // namespace tensord::kernels::emit
