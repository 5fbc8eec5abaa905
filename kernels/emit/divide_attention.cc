// Attention: a block for each tile of the output's lines and each piece of their columns.
#include <algorithm>
#include <bit>

#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"
#include "kernels/ir/attention.h"

namespace tensord::kernels::emit {
namespace {

// Sequences, groups and heads. A block finds its matrices once, so spare axes cost nothing, and
// one compilation serves every usual layout.
constexpr size_t kLeastBatchRank = 3;

// The geometry's batch: the axes that the output has, and those that it adds up.
Space BatchOf(const ir::Attention& attention, const Geometry& geometry) {
  const ir::Shape sides = attention.InOrder(geometry.shape);
  const ir::Strides strides = attention.InOrder(*geometry.output.strides);
  const Geometry batch = {attention.batch, 0, geometry.operands, {&strides}, 0};
  Axes kept;
  Axes added;
  for (int axis = 0; axis < std::ssize(attention.batch); ++axis) {
    for (Axis& one : AxesOf(batch, axis, axis + 1)) {
      (sides[axis] == 1 ? added : kept).push_back(std::move(one));
    }
  }
  Space space(batch, kept, added);
  Axis spare = space.outer.back();
  spare.side = 1;
  space.outer.resize(std::max(space.outer.size(), kLeastBatchRank), spare);
  return space;
}

}  // namespace

Recipe DivideAttention(const ir::Kernel& kernel, const Geometry& geometry) {
  using enum ir::AttentionForm;
  const ir::Attention attention = ir::Attention::From(geometry.parameters);
  const ir::AttentionForm kind = ir::Attention::FormOf(kernel);
  const bool owns_keys = kind == kKeyGradient || kind == kValueGradient;
  const int64_t own_lines = owns_keys ? attention.keys : attention.queries;
  const int64_t other_lines = owns_keys ? attention.queries : attention.keys;
  const int64_t width = geometry.shape.back();
  const Space space = BatchOf(attention, geometry);

  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kAttention);
  form.wide = true;
  // A thread has `packets` lines of `packet_length` columns, as many as its registers hold. Wider
  // lines are cut into pieces, each of which works the scores out again.
  form.packets = kernel.operands[0].dtype == ir::DType::kFloat64 ? 4 : 8;
  form.packet_length = static_cast<int>(
      PowerOfTwo(std::max<int64_t>(CeilDiv(width, kThreadsAcross), 2), form.packets));
  if (kind == kMaskGradient) {
    form.packets /= 2;
    form.packet_length = kOtherLines / kThreadsAcross;
  }
  const int64_t tiles = CeilDiv(own_lines, form.packets * kAttentionThreads / kThreadsAcross);
  const int64_t pieces = CeilDiv(width, int64_t{form.packet_length} * kThreadsAcross);

  Pass& pass = recipe.passes.emplace_back(
      space.MakePass(form, 0, {SizeOf(space.outer) * tiles * pieces, kAttentionThreads}, pieces));
  AddConstants(pass, {(*geometry.output.strides)[attention.line_axis], 1});
  for (const Argument& operand : geometry.operands) {
    AddConstants(pass, {operand.strides->end()[-2], operand.strides->back()});
  }
  AddConstants(pass, {own_lines, other_lines, attention.depth, attention.value_depth, width,
                      attention.causal ? 1 : 0, std::bit_cast<int64_t>(attention.scale),
                      std::bit_cast<int64_t>(attention.gain)});
  AddDivisor(pass, form, tiles);
  return recipe;
}

}  // namespace tensord::kernels::emit
