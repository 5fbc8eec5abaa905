// How each skeleton's work is divided among threads, blocks and passes. This is arithmetic on
// shapes, and knows no language. The results lack only their `variant` and `bytes`.
#pragma once

#include <array>

#include "kernels/emit/recipe.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {

Recipe DivideMap(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideScatter(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideScatterAdd(const Geometry& geometry);
// It is `wide` if that is set, and otherwise if its geometry needs it.
Recipe DivideReduce(const ir::Kernel& kernel, const Geometry& geometry, const Target& target,
                    bool wide = false);
Recipe DivideRow(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideMatmul(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideAttention(const ir::Kernel& kernel, const Geometry& geometry);
Recipe DivideConvolution(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DividePooling(const ir::Kernel& kernel, const Geometry& geometry);
Recipe DivideGates(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideCircuit(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideGrid(const Geometry& geometry, const Target& target);
Recipe DivideBytes(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideTopK(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideScan(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideSort(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideNonzero(const Geometry& geometry, const Target& target);

// For a target with no warps.
Recipe DivideMerge(const ir::Kernel& kernel, const Geometry& geometry);
Recipe DivideGatesByLayer(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideBytesByChunk(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideConvolutionAsProducts(const ir::Kernel& kernel, const Geometry& geometry,
                                   const Target& target);
Recipe DividePoolingAsReduction(const ir::Kernel& kernel, const Geometry& geometry,
                                const Target& target);

// The rows of a product's left operand, or the columns of its right.
struct Lines {
  int64_t count;
  int64_t stride;
  int64_t depth_stride;
};
// A product for each place on the outer axes of `stack`.
Recipe DivideSquares(const Space& stack, Form form, const std::array<Lines, 2>& sides, int64_t k,
                     const Target& target);

// Adds what every kernel of Skeleton::kBytes is told after its operands.
void AddByteJob(Pass& pass, const ir::Kernel& kernel, const Geometry& geometry, int64_t helpers);

// The kReduce that multiplies and adds up the operands of a kMatmul, over the same geometry.
ir::Kernel ProductAsReduction(const ir::Kernel& matmul);

}  // namespace tensord::kernels::emit
