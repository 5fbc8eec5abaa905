// Products: in squares through shared memory, or as a reduction where those would be nearly empty.
#include <algorithm>
#include <utility>

#include "kernels/emit/divide.h"
#include "kernels/emit/program.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {
namespace {

constexpr int64_t kResidentSquares = 2;
constexpr int64_t kShortestSum = 16 * kDepth;
// A reduction does a multiplication for about this many of a square's.
constexpr int64_t kReductionCost = 16;
// Squares times k. A smaller product is quick either way, and the squares have fewer variants.
constexpr int64_t kSmallProduct = 4096;

}  // namespace

ir::Kernel ProductAsReduction(const ir::Kernel& matmul) {
  using enum ir::DType;
  const ir::DType dtype = matmul.operands[0].dtype;
  const ir::DType factor = IsHalf(dtype) ? kFloat32 : dtype;
  const ir::DType term = IsFloating(dtype) ? factor : kUInt64;
  return {
      .skeleton = ir::Skeleton::kReduce,
      .operands = matmul.operands,
      .program = {
          {.kind = Kind::kLoad, .dtype = dtype, .operand = 0},
          {.kind = Kind::kLoad, .dtype = dtype, .operand = 1},
          {.kind = Kind::kScalar, .dtype = factor, .args = {0}},
          {.kind = Kind::kScalar, .dtype = factor, .args = {1}},
          {.kind = Kind::kScalar, .dtype = factor, .op = ir::ScalarOp::kMultiply, .args = {2, 3}},
          {.kind = Kind::kScalar, .dtype = term, .args = {4}},
          {.kind = Kind::kReduce, .dtype = term, .per_row = true, .args = {5}},
          {.kind = Kind::kScalar, .dtype = dtype, .per_row = true, .args = {6}},
      }};
}

Recipe DivideSquares(const Space& stack, Form form, const std::array<Lines, 2>& sides, int64_t k,
                     const Target& target) {
  enum Entry { kSquares, kPieces };
  const int64_t results = SizeOf(stack.outer) * sides[0].count * sides[1].count;
  const int64_t squares =
      SizeOf(stack.outer) * CeilDiv(sides[0].count, kSquare) * CeilDiv(sides[1].count, kSquare);
  const int64_t wanted_pieces =
      std::max<int64_t>(kResidentSquares * target.multiprocessors / squares, 1);
  const int64_t piece_length = std::clamp(RoundUp(CeilDiv(k, wanted_pieces), kDepth), kShortestSum,
                                          RoundUp(target.most_turns, kDepth));
  const int64_t pieces = std::max<int64_t>(CeilDiv(k, piece_length), 1);

  Recipe recipe;
  recipe.passes = {stack.MakePass(form, kSquares, {squares * pieces, kThreads}, pieces)};
  if (pieces > 1) {
    recipe.scratch_bytes = results * pieces * 8;
    recipe.passes.push_back(stack.MakePass(form, kPieces, BlocksFor(results), pieces));
  }
  for (Pass& pass : recipe.passes) {
    for (const auto [count, stride, depth_stride] : sides) {
      AddConstants(pass, {count, stride, depth_stride});
      AddDivisor(pass, form, CeilDiv(count, kSquare));
    }
    AddConstants(pass, {k, piece_length});
  }
  recipe.form = std::move(form);
  return recipe;
}

Recipe DivideMatmul(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  const int batch_rank = static_cast<int>(geometry.shape.size()) - 3;
  const int64_t m = geometry.shape[batch_rank];
  const int64_t n = geometry.shape[batch_rank + 1];
  const int64_t k = geometry.shape[batch_rank + 2];
  const Space space(geometry, AxesOf(geometry, 0, batch_rank), {});
  const int64_t results = SizeOf(space.outer) * m * n;
  const int64_t squares = SizeOf(space.outer) * CeilDiv(m, kSquare) * CeilDiv(n, kSquare);
  const bool thin = results * kReductionCost <= squares * kSquare * kSquare;
  if (thin && k > kSmallProduct / squares) {
    return DivideReduce(ProductAsReduction(kernel), geometry, target);
  }

  Form form = space.FormFor(Method::kMatmul);
  // Addresses are a small part of the work.
  form.wide = true;
  const auto lines_of = [&](int side) {
    const ir::Strides& strides = *geometry.operands[side].strides;
    return Lines{geometry.shape[batch_rank + side], strides[batch_rank + side], strides.back()};
  };
  return DivideSquares(space, std::move(form), {lines_of(0), lines_of(1)}, k, target);
}

}  // namespace tensord::kernels::emit
