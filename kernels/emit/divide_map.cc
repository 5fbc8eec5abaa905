// Maps and scatters.
#include <algorithm>
#include <bit>

#include "kernels/emit/divide.h"
#include "kernels/emit/tile.h"

namespace tensord::kernels::emit {
namespace {

// With every thread of a multiprocessor resident, two packets each keep 64 KiB in flight.
constexpr TileLimits kMapTile = {.packets = 2, .register_bytes = 96};
// Eight packets side by side are a cache line.
constexpr int64_t kPatchWidth = 8;

// The axis along which an operand's memory runs, if one runs across the last axis; otherwise -1.
int TransposedAxis(const Axes& axes, const Demand& demand) {
  if (axes.back().side < kPatchWidth) return -1;
  for (int slot = SlotOf(0); slot < std::ssize(demand.sizes); ++slot) {
    if (demand.sizes[slot] == 0 || axes.back().strides[slot] == 0) continue;
    const auto nearest = std::ranges::min_element(
        axes, {}, [slot](const Axis& axis) { return Distance(axis, slot); });
    if (Distance(*nearest, slot) < Distance(axes.back(), slot)) {
      return static_cast<int>(nearest - axes.begin());
    }
  }
  return -1;
}

// Adds a slot whose strides count the entries. They run along the axes on which the index varies,
// and those on which elements may meet in the output.
void AddEntrySlot(const ir::Kernel& kernel, Axes& axes) {
  const Values index = Slice(kernel, Only(kernel.program.back().args[1]));
  int64_t entries = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    bool counts = axis->strides[kOutputSlot] == 0;
    for (int value = 0; value < Last(kernel); ++value) {
      counts |= index[value] && Reads(kernel, value) &&
                axis->strides[SlotOf(kernel.program[value].operand)] != 0;
    }
    axis->strides.push_back(counts ? entries : 0);
    if (counts) entries *= axis->side;
  }
}

}  // namespace

Recipe DivideMap(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  Demand demand(kernel, Slice(kernel, Only(Last(kernel))));
  demand.AddOutput(kernel);
  Axes axes = AxesOf(geometry, 0, static_cast<int>(geometry.shape.size()));
  SortBy(axes, kOutputSlot);
  Space space(geometry, {}, axes);

  // A block takes a patch, so that it uses whole cache lines of both the operand and the output.
  if (const int across = TransposedAxis(space.inner, demand); across >= 0) {
    space.outer.assign(space.inner.begin(), space.inner.end() - 1);
    space.inner.erase(space.inner.begin(), space.inner.end() - 1);
    std::rotate(space.outer.begin() + across, space.outer.begin() + across + 1, space.outer.end());
  }

  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kMap);
  ChooseTile(space, demand, kMapTile, target, form);
  const int64_t lines = SizeOf(space.outer);
  const int64_t tiles = CeilDiv(SizeOf(space.inner), form.lanes());
  const int64_t width = PowerOfTwo(tiles, kThreads / PowerOfTwo(lines, kThreads / kPatchWidth));
  const int64_t height = TeamsPerBlock(width, lines);
  const int64_t pieces = CeilDiv(tiles, width);
  recipe.passes = {
      space.MakePass(form, 0, {CeilDiv(lines, height) * pieces, width, height}, pieces)};
  return recipe;
}

Recipe DivideScatter(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  enum Entry { kAim, kContest, kStore };
  Axes axes = AxesOf(geometry, 0, static_cast<int>(geometry.shape.size()));
  const bool contested =
      std::ranges::any_of(axes, [](const Axis& axis) { return axis.strides[kOutputSlot] == 0; });
  AddEntrySlot(kernel, axes);
  Space elements(geometry, {}, axes, 1);
  Recipe recipe;
  Form& form = recipe.form = elements.FormFor(Method::kScatter);

  Space entries = elements;
  for (size_t i = 0; i < elements.inner.size(); ++i) {
    if (elements.inner[i].strides.back() == 0) {
      entries.inner[i].side = 1;
    } else {
      elements.inner[i].strides[kOutputSlot] = 0;
    }
  }
  Demand demand(kernel, Slice(kernel, Only(kernel.program.back().args[0])));
  demand.AddOutput(kernel);
  demand.sizes.push_back(sizeof(int64_t));
  ChooseTile(elements, demand, kMapTile, target, form);

  const int64_t count = SizeOf(entries.inner);
  const int64_t table_bits = contested ? std::bit_width(static_cast<uint64_t>(2 * count - 1)) : 0;
  const int64_t beaten_offset = RoundUp(count * 8, 16);
  const int64_t table_offset = beaten_offset + RoundUp(count, 16);
  recipe.scratch_bytes = table_offset + (int64_t{form.wide ? 8 : 4} << table_bits);

  recipe.passes = {entries.MakePass(form, kAim, BlocksFor(count))};
  if (contested) recipe.passes.push_back(entries.MakePass(form, kContest, BlocksFor(count)));
  const int64_t tiles = CeilDiv(SizeOf(elements.inner), form.lanes());
  recipe.passes.push_back(elements.MakePass(form, kStore, BlocksFor(tiles)));
  for (Pass& pass : recipe.passes) AddConstants(pass, {beaten_offset, table_offset, table_bits});
  return recipe;
}

}  // namespace tensord::kernels::emit
