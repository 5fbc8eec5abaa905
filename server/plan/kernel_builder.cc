#include "server/plan/kernel_builder.h"

#include <algorithm>
#include <bit>

#include "kernels/ir/check.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;
using ir::Instruction;
using Kind = Instruction::Kind;

ir::Skeleton SkeletonOf(const std::vector<Instruction>& program) {
  const auto reductions = std::ranges::count(program, Kind::kReduce, &Instruction::kind);
  if (reductions > 1 || std::ranges::count(program, Kind::kExpand, &Instruction::kind) > 0) {
    return ir::Skeleton::kRow;
  }
  return reductions == 1 ? ir::Skeleton::kReduce : ir::Skeleton::kMap;
}

}  // namespace

KernelBuilder::KernelBuilder(const Placed& placed, int32_t group, const ir::Shape& shape,
                             std::vector<Check>& checks)
    : placed_(placed), group_(placed.fusion.groups[group]), shape_(shape) {
  launch_.shape = group_.space ? RowsFirst(group_.space->shape) : ir::Squeeze(shape);
  launch_.row_rank = static_cast<int>(launch_.shape.size()) -
                     (group_.space ? std::popcount(group_.space->reduced) : 0);
  for (const NodeId member : group_.members) Compute(member, checks);
}

Launch KernelBuilder::Store(NodeId value, const View& output) && {
  const uint16_t stored = ValueOf(value, group_.output_per_row);
  TENSORD_CHECK(stored + 1U == launch_.kernel.program.size());
  return Finish(SkeletonOf(launch_.kernel.program), output);
}

Launch KernelBuilder::Scatter(NodeId value, NodeId index, const View& output) && {
  Append({.kind = Kind::kScatter,
          .dtype = placed_.dag.nodes[value].type.dtype,
          .args = {ValueOf(value, false), ValueOf(index, false)}});
  return Finish(ir::Skeleton::kScatter, output);
}

Launch KernelBuilder::Finish(ir::Skeleton skeleton, const View& output) {
  TENSORD_CHECK(launch_.kernel.program.size() <= ir::kMaxInstructions);
  TENSORD_CHECK(launch_.operands.size() <= ir::kMaxOperands);
  launch_.kernel.skeleton = skeleton;
  launch_.output = InLaunch(output, shape_, group_.output_per_row);
  // The reduction that the rows were for may have been stored after all.
  if (skeleton == ir::Skeleton::kMap) launch_.row_rank = static_cast<int>(launch_.shape.size());
  return std::move(launch_);
}

void KernelBuilder::Compute(NodeId id, std::vector<Check>& checks) {
  const Node& node = placed_.dag.nodes[id];
  const bool per_row =
      group_.space && placed_.fusion.placements[id].like_output == group_.output_per_row;
  Instruction instruction = {.kind = Kind::kScalar, .dtype = node.type.dtype, .per_row = per_row};
  if (node.primitive == Primitive::kReduce) {
    instruction.kind = Kind::kReduce;
    instruction.reduction = node.reduction;
    instruction.args = {ValueOf(node.inputs[0], false)};
  } else if (node.primitive == Primitive::kGather) {
    View source = placed_.views[node.inputs[0]];
    source.index_stride = std::exchange(source.strides[node.dims[0]], 0);
    instruction.kind = Kind::kGather;
    instruction.args = {ValueOf(node.inputs[1], per_row)};
    instruction.operand = AddOperand(InLaunch(source, node.type.shape, per_row), node.type.dtype);
  } else {
    instruction.op = node.op;
    for (const NodeId input : node.inputs) instruction.args.push_back(ValueOf(input, per_row));
    if (node.op == ir::ScalarOp::kCheckIndex) {
      const auto slot = static_cast<int32_t>(checks.size());
      checks.push_back(
          {placed_.dag.origins[id], placed_.dag.nodes[node.inputs[1]].slot, !node.dims.empty()});
      instruction.operand = AddOperand({ir::Source::kErrorSlot, slot}, ir::DType::kInt64);
    }
  }
  values_[{id, per_row}] = Append(std::move(instruction));
  launch_.nodes.push_back(placed_.dag.origins[id]);
}

uint16_t KernelBuilder::ValueOf(NodeId id, bool per_row) {
  const NodeId source = placed_.sources[id];
  const bool member = std::ranges::binary_search(group_.members, source);
  if (member) id = source;
  if (const auto known = values_.find({id, per_row}); known != values_.end()) return known->second;

  const ir::TensorType& type = placed_.dag.nodes[id].type;
  Instruction instruction = {.kind = Kind::kLoad, .dtype = type.dtype, .per_row = per_row};
  if (member) {
    instruction.kind = Kind::kExpand;
    instruction.args = {values_.at({id, true})};
  } else {
    instruction.operand = AddOperand(InLaunch(placed_.views[id], type.shape, per_row), type.dtype);
  }
  return values_[{id, per_row}] = Append(std::move(instruction));
}

uint16_t KernelBuilder::Append(Instruction instruction) {
  launch_.kernel.program.push_back(std::move(instruction));
  return launch_.kernel.program.size() - 1;
}

uint16_t KernelBuilder::AddOperand(const View& view, ir::DType dtype) {
  launch_.kernel.operands.push_back({view.source, dtype});
  launch_.operands.push_back(view);
  return launch_.operands.size() - 1;
}

// A view of `shape`, with strides for the launch's axes instead.
View KernelBuilder::InLaunch(View view, const ir::Shape& shape, bool per_row) const {
  if (view.source == ir::Source::kScalar) return {view.source, view.slot};
  view.strides = ir::Squeeze(view.strides, shape);
  if (per_row) {
    view.strides.resize(launch_.shape.size(), 0);
  } else if (group_.space) {
    view.strides = RowsFirst(view.strides);
  }
  return view;
}

ir::Dims KernelBuilder::RowsFirst(const ir::Dims& dims) const {
  ir::Dims ordered;
  for (const uint32_t reduced : {0U, 1U}) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if ((group_.space->reduced >> axis & 1) == reduced) ordered.push_back(dims[axis]);
    }
  }
  return ordered;
}

Launch CopyLaunch(const ir::TensorType& type, View from, View to) {
  return {.kernel = {.operands = {{ir::Source::kBuffer, type.dtype}},
                     .program = {{.kind = Kind::kLoad, .dtype = type.dtype}}},
          .shape = type.shape,
          .row_rank = type.rank(),
          .operands = {std::move(from)},
          .output = std::move(to)};
}

}  // namespace tensord::plan
