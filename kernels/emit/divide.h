// How each skeleton's work is divided among threads, blocks and passes. This is arithmetic on
// shapes, and knows no language. The results lack only their `variant` and `bytes`.
#pragma once

#include "kernels/emit/recipe.h"

namespace tensord::kernels::emit {

Recipe DivideMap(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideScatter(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
Recipe DivideScatterAdd(const Geometry& geometry);
Recipe DivideReduce(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);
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

// Adds what every kernel of Skeleton::kBytes is told after its operands.
void AddByteJob(Pass& pass, const ir::Kernel& kernel, const Geometry& geometry, int64_t helpers);

// The kReduce that multiplies and adds up the operands of a kMatmul, over the same geometry.
ir::Kernel ProductAsReduction(const ir::Kernel& matmul);

}  // namespace tensord::kernels::emit
