#include "kernels/emit/space.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <limits>

namespace tensord::kernels::emit {
namespace {

constexpr int64_t kMaxGridWidth = std::numeric_limits<int32_t>::max();

const Argument& ArgumentOf(const Geometry& geometry, int slot) {
  return slot == kOutputSlot ? geometry.output : geometry.operands[slot - 1];
}

int SlotsOf(const Geometry& geometry) { return SlotOf(static_cast<int>(geometry.operands.size())); }

bool Continues(const Axis& outer, const Axis& inner) {
  return std::ranges::equal(outer.strides, inner.strides,
                            [&](int64_t far, int64_t near) { return far == near * inner.side; });
}

}  // namespace

int64_t PowerOfTwo(int64_t wanted, int64_t most) {
  return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(wanted))), most);
}

Axes AxesOf(const Geometry& geometry, int begin, int end) {
  Axes axes;
  for (int i = begin; i < end; ++i) {
    if (geometry.shape[i] == 1) continue;
    Axis& axis = axes.emplace_back(Axis{geometry.shape[i]});
    for (int slot = 0; slot < SlotsOf(geometry); ++slot) {
      const ir::Strides* strides = ArgumentOf(geometry, slot).strides;
      axis.strides.push_back(strides == nullptr ? 0 : (*strides)[i]);
    }
  }
  return axes;
}

int64_t SizeOf(const Axes& axes) {
  int64_t size = 1;
  for (const Axis& axis : axes) size *= axis.side;
  return size;
}

int64_t Distance(const Axis& axis, int slot) {
  const int64_t stride = axis.strides[slot];
  return stride == 0 ? std::numeric_limits<int64_t>::max() : std::abs(stride);
}

void SortBy(Axes& axes, int slot) {
  std::ranges::stable_sort(axes, std::greater(),
                           [slot](const Axis& axis) { return Distance(axis, slot); });
}

Axes Collapse(const Axes& axes, int slots) {
  if (const int64_t size = SizeOf(axes); size <= 1) {
    // Any strides would do. These share a variant with dense tensors.
    Axis only = {size};
    only.strides.assign(slots, 1);
    return {only};
  }
  Axes merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && Continues(merged.back(), axis)) {
      merged.back() = {merged.back().side * axis.side, axis.strides};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

int64_t TeamsPerBlock(int64_t width, int64_t teams) {
  return PowerOfTwo(std::max(teams, kWarp / width), std::max<int64_t>(kThreads / width, 1));
}

Blocks BlocksFor(int64_t threads) {
  const int64_t width = std::min<int64_t>(RoundUp(threads, kWarp), kThreads);
  return {CeilDiv(threads, width), width};
}

Pass PassOver(int entry, Blocks blocks) {
  const int64_t layers = CeilDiv(blocks.count, kMaxGridWidth);
  return {.entry = entry,
          .grid = {static_cast<uint32_t>(CeilDiv(blocks.count, layers)),
                   static_cast<uint32_t>(layers), 1},
          .block = {static_cast<uint32_t>(blocks.width), static_cast<uint32_t>(blocks.height), 1}};
}

Space::Space(const Geometry& geometry, const Axes& outer, const Axes& inner, int extra_slots)
    : outer(Collapse(outer, SlotsOf(geometry) + extra_slots)),
      inner(Collapse(inner, SlotsOf(geometry) + extra_slots)),
      index_strides_(SlotsOf(geometry) + extra_slots, 0) {
  for (int slot = 0; slot < SlotsOf(geometry); ++slot) {
    index_strides_[slot] = ArgumentOf(geometry, slot).index_stride;
  }
}

bool Space::NeedsWideIndices() const {
  if (SizeOf(outer) > kNarrowLimit / std::max<int64_t>(SizeOf(inner), 1)) return true;
  if (SizeOf(inner) > kNarrowLimit) return true;
  for (int slot = 0; slot < slots(); ++slot) {
    int64_t reach = 0;
    for (const Axes* axes : {&outer, &inner}) {
      for (const Axis& axis : *axes) reach += (axis.side - 1) * std::abs(axis.strides[slot]);
    }
    if (reach > kNarrowLimit) return true;
  }
  return false;
}

Form Space::FormFor(Method method) const {
  return {.method = method,
          .wide = NeedsWideIndices(),
          .outer_rank = static_cast<int>(outer.size()),
          .inner_rank = static_cast<int>(inner.size()),
          .accesses = std::vector(slots(), Access::kStrided)};
}

Pass Space::MakePass(const Form& form, int entry, Blocks blocks, int64_t pieces) const {
  Pass pass = PassOver(entry, blocks);
  for (const Axes* axes : {&outer, &inner}) {
    AddConstants(pass, {SizeOf(*axes)});
    for (const Axis& axis : *axes) AddDivisor(pass, form, axis.side);
  }
  for (int slot = 0; slot < slots(); ++slot) {
    for (const Axes* axes : {&outer, &inner}) {
      for (const Axis& axis : *axes) AddConstants(pass, {axis.strides[slot]});
    }
    AddConstants(pass, {index_strides_[slot]});
  }
  AddDivisor(pass, form, pieces);
  return pass;
}

Space RowsOfOperand(const Geometry& geometry) {
  const int row_rank = geometry.row_rank;
  const Geometry input = {geometry.shape, row_rank, geometry.operands, {}, geometry.k};
  return {input, AxesOf(input, 0, row_rank), AxesOf(input, row_rank, row_rank + 1)};
}

void AddConstants(Pass& pass, std::initializer_list<int64_t> constants) {
  pass.constants.insert(pass.constants.end(), constants.begin(), constants.end());
}

// Granlund and Montgomery's multiplier, without its top bit, for which the kernel adds the
// dividend.
void AddDivisor(Pass& pass, const Form& form, int64_t value) {
  const auto divisor = static_cast<uint64_t>(std::max<int64_t>(value, 1));
  const uint64_t shift = std::bit_width(divisor - 1);
  const __uint128_t excess = (uint64_t{1} << shift) - divisor;
  const auto multiplier = static_cast<uint64_t>((excess << (form.wide ? 64 : 32)) / divisor + 1);
  pass.constants.insert(pass.constants.end(), {static_cast<uint64_t>(value), multiplier, shift});
}

}  // namespace tensord::kernels::emit
