#include "kernels/ir/layout.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <vector>

namespace tensord::ir {
namespace {

std::vector<int64_t> Offsets(const Shape& shape, const Strides& strides) {
  std::vector<int64_t> offsets = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = finer;
  }
  return offsets;
}

int64_t Between(int64_t low, int64_t high) {
  return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
}

// Mostly dense, so that some axes merge and others do not.
std::pair<Shape, Strides> AnyLayout() {
  Shape shape(Between(0, 4));
  for (int64_t& side : shape) side = Between(1, 4);
  Strides strides = DenseStrides(shape);
  for (int64_t& stride : strides) {
    if (Between(0, 3) == 0) stride *= Between(-2, 2);
  }
  return {shape, strides};
}

TEST(Layout, CollapsingKeepsEveryElementInPlace) {
  EXPECT_TRUE(rc::check([] {
    auto [shape, strides] = AnyLayout();
    const std::vector<int64_t> before = Offsets(shape, strides);
    Collapse(shape, strides);
    RC_ASSERT(Offsets(shape, strides) == before);
  }));
}

TEST(Layout, AReshapeIsAViewExactlyWhenSomeStridesFit) {
  EXPECT_TRUE(rc::check([] {
    const auto [from, strides] = AnyLayout();
    Shape to;
    for (int64_t left = ElementCount(from); left > 1;) {
      if (const int64_t side = Between(1, left); left % side == 0) {
        to.push_back(side);
        left /= side;
      }
    }
    // The only candidate: each stride is the offset of the first step along its axis.
    const std::vector<int64_t> wanted = Offsets(from, strides);
    Strides candidate = DenseStrides(to);
    for (size_t axis = 0; axis < to.size(); ++axis) {
      candidate[axis] = to[axis] == 1 ? 0 : wanted[candidate[axis]];
    }
    const auto found = ReshapeStrides(from, strides, to);
    RC_ASSERT(found.has_value() == (Offsets(to, candidate) == wanted));
    if (found) RC_ASSERT(Offsets(to, *found) == wanted);
  }));
}

}  // namespace
}  // namespace tensord::ir
