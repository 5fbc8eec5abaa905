#include "kernels/cpu/patches.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <vector>

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kPatch = 8192;
constexpr int64_t kWidth = 64;
// Fewer stay in cache, however they are read.
constexpr int64_t kFewestElements = 2 * kPatch;

// `patches` of `side` elements along an axis, from `first` on.
struct Cut {
  size_t axis;
  int64_t first;
  int64_t patches;
  int64_t side;
};

// The whole patches, and what is left.
std::array<Cut, 2> CutAxis(const ir::Shape& shape, size_t axis, int64_t side) {
  const int64_t rest = shape[axis] % side;
  return {{{axis, 0, shape[axis] / side, side}, {axis, shape[axis] - rest, 1, rest}}};
}

// The axis along which the argument is dense, if that is not the last.
std::optional<size_t> DenseAxis(const Argument& argument, const ir::Shape& shape) {
  if (argument.memory == nullptr || argument.strides == nullptr) return std::nullopt;
  const ir::Strides& strides = *argument.strides;
  if (std::abs(strides.back()) <= 1) return std::nullopt;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] > 1 && std::abs(strides[axis]) == 1) return axis;
  }
  return std::nullopt;
}

// Each cut axis counts patches, and a new last one counts within them.
void VisitPatchwork(const Geometry& map, const std::array<Cut, 2>& cuts,
                    absl::FunctionRef<void(const Geometry&, int64_t)> visit) {
  ir::Shape shape = map.shape;
  for (const Cut& cut : cuts) {
    shape[cut.axis] = cut.patches;
    shape.push_back(cut.side);
  }
  std::vector<Argument> arguments(map.operands.begin(), map.operands.end());
  arguments.push_back(map.output);
  std::vector<ir::Strides> strides(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].strides == nullptr) continue;
    strides[i] = *arguments[i].strides;
    arguments[i].strides = &strides[i];
    for (const Cut& cut : cuts) {
      const int64_t stride = strides[i][cut.axis];
      arguments[i].offset += cut.first * stride;
      strides[i][cut.axis] *= cut.side;
      strides[i].push_back(stride);
    }
  }
  const auto operands = std::span(arguments).first(map.operands.size());
  visit({shape, static_cast<int>(shape.size()), operands, arguments.back(), 0},
        cuts[0].side * cuts[1].side);
}

}  // namespace

bool ForEachPatchwork(const Geometry& map,
                      absl::FunctionRef<void(const Geometry&, int64_t)> visit) {
  const ir::Shape& shape = map.shape;
  if (ir::ElementCount(shape) < kFewestElements || shape.back() == 1) return false;
  std::optional<size_t> dense = DenseAxis(map.output, shape);
  for (const Argument& operand : map.operands) {
    if (!dense) dense = DenseAxis(operand, shape);
  }
  if (!dense) return false;
  const int64_t height = std::min(shape[*dense], kPatch / std::min(shape.back(), kWidth));
  const int64_t width = std::min(shape.back(), kPatch / height);
  for (const Cut& down : CutAxis(shape, *dense, height)) {
    for (const Cut& along : CutAxis(shape, shape.size() - 1, width)) {
      if (down.side > 0 && along.side > 0) VisitPatchwork(map, {down, along}, visit);
    }
  }
  return true;
}

}  // namespace tensord::kernels::cpu
