#include "kernels/emit/recipe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernels/emit/divide.h"
#include "kernels/ir/check.h"

namespace tensord::kernels::emit {
namespace {

// The others' divisions serve any target.
std::optional<Recipe> DivideWithoutWarps(const ir::Kernel& kernel, const Geometry& geometry,
                                         const Target& target) {
  // clang-format off
  switch (kernel.skeleton) {
    case ir::Skeleton::kTopK:
    case ir::Skeleton::kSort:
    case ir::Skeleton::kArgSort: return DivideMerge(kernel, geometry);
    case ir::Skeleton::kConvolution: return DivideConvolutionAsProducts(kernel, geometry, target);
    case ir::Skeleton::kPooling: return DividePoolingAsReduction(kernel, geometry, target);
    case ir::Skeleton::kGates: return DivideGatesByLayer(kernel, geometry, target);
    case ir::Skeleton::kBytes: return DivideBytesByChunk(kernel, geometry, target);
    default: return std::nullopt;
  }
  // clang-format on
}

Recipe Divide(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  if (!target.has_warps) {
    if (auto recipe = DivideWithoutWarps(kernel, geometry, target)) return *std::move(recipe);
  }
  // clang-format off
  switch (kernel.skeleton) {
    case ir::Skeleton::kMap: return DivideMap(kernel, geometry, target);
    case ir::Skeleton::kScatter: return DivideScatter(kernel, geometry, target);
    case ir::Skeleton::kScatterAdd: return DivideScatterAdd(geometry);
    case ir::Skeleton::kReduce: return DivideReduce(kernel, geometry, target);
    case ir::Skeleton::kRow: return DivideRow(kernel, geometry, target);
    case ir::Skeleton::kMatmul: return DivideMatmul(kernel, geometry, target);
    case ir::Skeleton::kAttention: return DivideAttention(kernel, geometry);
    case ir::Skeleton::kConvolution: return DivideConvolution(kernel, geometry, target);
    case ir::Skeleton::kPooling: return DividePooling(kernel, geometry);
    case ir::Skeleton::kGates: return DivideGates(kernel, geometry, target);
    case ir::Skeleton::kCircuit: return DivideCircuit(kernel, geometry, target);
    case ir::Skeleton::kGrid: return DivideGrid(geometry, target);
    case ir::Skeleton::kBytes: return DivideBytes(kernel, geometry, target);
    case ir::Skeleton::kTopK: return DivideTopK(kernel, geometry, target);
    case ir::Skeleton::kScan: return DivideScan(kernel, geometry, target);
    case ir::Skeleton::kSort:
    case ir::Skeleton::kArgSort: return DivideSort(kernel, geometry, target);
    default: TENSORD_CHECK(kernel.skeleton == ir::Skeleton::kNonzero);
  }
  // clang-format on
  return DivideNonzero(geometry, target);
}

}  // namespace

std::string Form::Key() const {
  std::string key = fmt::format("m{}i{}a{}.{}t{}.{}.{}{}{}_", static_cast<int>(method),
                                wide ? 64 : 32, outer_rank, inner_rank, rounds, packets,
                                packet_length, ragged ? "r" : "", unrolled ? "" : "l");
  for (const Access access : accesses) key += "dcus"[static_cast<int>(access)];
  if (layers > 0) key += fmt::format("_{}{}", layers, spills ? "s" : "");
  if (tile_words > 0) key += fmt::format("_{}", tile_words);
  if (term) key += Name(*term);
  for (const auto& [answers, inputs] : circuit.tables) {
    key += fmt::format("_{}:{}", answers, fmt::join(inputs, "."));
  }
  for (const int32_t output : circuit.outputs) key += fmt::format("o{}", output);
  return key;
}

ir::Gaps GapsWithoutWarps(const Target& target) {
  using enum ir::Skeleton;
  return {.skeletons = {kAttention, kCircuit, kGrid, kCustom},
          .gate_gradients = true,
          .gate_bytes = target.shared_bytes,
          .float64_transcendentals = true,
          .most_turns = 4 * target.most_turns,
          .most_lengthy = 32};
}

Recipe MakeRecipe(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  Recipe recipe = Divide(kernel, geometry, target);
  recipe.variant = recipe.form.Key();
  size_t bytes = sizeof(Recipe) + recipe.variant.size() + recipe.form.accesses.size();
  bytes += recipe.form.circuit.tables.capacity() * sizeof(LookupTable);
  for (const Pass& pass : recipe.passes) bytes += sizeof(Pass) + 8 * pass.constants.capacity();
  recipe.bytes = static_cast<int64_t>(bytes);
  return recipe;
}

}  // namespace tensord::kernels::emit
