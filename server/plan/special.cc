#include "server/plan/special.h"

#include <algorithm>
#include <utility>

#include "kernels/ir/check.h"
#include "server/graph/views.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;
using ir::Skeleton;

// Over the shape [batch..., m, n, k].
void ShapeAsMatmul(const Dag& dag, const Node& node, Launch& launch) {
  const int64_t depth = launch.shape.back();
  launch.shape = node.type.shape;
  launch.shape.push_back(depth);
  launch.row_rank = node.type.rank();
  launch.output.strides.push_back(0);
  for (size_t side = 0; side < 2; ++side) {
    const ir::Shape& shape = dag.nodes[node.inputs[side]].type.shape;
    const ir::Strides own = launch.operands[side].strides;
    const size_t batch = shape.size() - 2;
    ir::Strides strides(node.type.shape.size() - shape.size(), 0);
    for (size_t axis = 0; axis < batch; ++axis) strides.push_back(shape[axis] == 1 ? 0 : own[axis]);
    // Along m, n and k.
    const ir::Strides matrix = side == 0 ? ir::Strides{own[batch], 0, own[batch + 1]}
                                         : ir::Strides{0, own[batch + 1], own[batch]};
    strides.insert(strides.end(), matrix.begin(), matrix.end());
    launch.operands[side].strides = strides;
  }
}

void MakeColumnAxis(int64_t axis, Launch& launch) {
  for (ir::Dims* dims : {&launch.shape, &launch.operands[0].strides, &launch.output.strides}) {
    std::rotate(dims->begin() + axis, dims->begin() + axis + 1, dims->end());
  }
}

}  // namespace

Launch ScatterAddLaunch(const Placed& placed, NodeId id) {
  const Node& node = placed.dag.nodes[id];
  const auto axis = static_cast<int>(node.dims[0]);
  const ir::Shape& shape = placed.dag.nodes[node.inputs[1]].type.shape;
  // With the axis last, and no sides of 1.
  const auto arranged = [&](ir::Dims dims) {
    const int64_t last = dims[axis];
    dims = ir::Squeeze(dims, graph::WithSide(shape, axis, 1));
    dims.push_back(last);
    return dims;
  };
  Launch launch = {.kernel = {.skeleton = Skeleton::kScatterAdd},
                   .shape = arranged(shape),
                   .output = placed.views[id]};
  launch.row_rank = static_cast<int>(launch.shape.size()) - 1;
  launch.k = node.type.shape[axis];
  launch.output.index_stride = std::exchange(launch.output.strides[axis], 0);
  launch.output.strides = arranged(launch.output.strides);
  for (const NodeId input : std::span(node.inputs).subspan(1)) {
    launch.kernel.operands.push_back({ir::Source::kBuffer, placed.dag.nodes[input].type.dtype});
    View& operand = launch.operands.emplace_back(placed.views[input]);
    operand.strides = arranged(operand.strides);
  }
  return launch;
}

Launch SpecialLaunch(const Placed& placed, NodeId id, std::vector<Check>& checks) {
  const Node& node = placed.dag.nodes[id];
  const ir::TensorType& first = placed.dag.nodes[node.inputs[0]].type;
  Launch launch = {.shape = first.shape, .row_rank = first.rank() - 1, .output = placed.views[id]};
  ir::Kernel& kernel = launch.kernel;
  kernel.tf32 = node.tf32;
  for (const NodeId input : node.inputs) {
    kernel.operands.push_back({placed.views[input].source, placed.dag.nodes[input].type.dtype});
    launch.operands.push_back(placed.views[input]);
  }
  if (node.complaint != nullptr) {
    kernel.operands.push_back({ir::Source::kErrorSlot, ir::DType::kInt64});
    launch.operands.push_back({ir::Source::kErrorSlot, static_cast<int32_t>(checks.size())});
    checks.push_back({placed.dag.origins[id]});
  }
  switch (node.primitive) {
    case Primitive::kMatmul:
      kernel.skeleton = Skeleton::kMatmul;
      ShapeAsMatmul(placed.dag, node, launch);
      break;
    case Primitive::kTopK:
    case Primitive::kNonzero:
      kernel.skeleton = node.primitive == Primitive::kTopK ? Skeleton::kTopK : Skeleton::kNonzero;
      launch.k = node.type.shape.back();
      break;
    case Primitive::kScan:
      kernel.skeleton = Skeleton::kScan;
      kernel.reduction = node.reduction;
      MakeColumnAxis(node.dims[0], launch);
      break;
    case Primitive::kSort:
    case Primitive::kArgSort:
      kernel.skeleton = node.primitive == Primitive::kSort ? Skeleton::kSort : Skeleton::kArgSort;
      break;
    case Primitive::kSpecial:
    case Primitive::kOverwrite:
      kernel.skeleton = static_cast<Skeleton>(node.dims[0]);
      kernel.form = node.slot;
      launch.shape = node.type.shape;
      launch.row_rank = node.type.rank();
      if (SharesLaunches(kernel.skeleton)) kernel.operands.clear();
      for (const NodeId input : node.inputs) {
        launch.operand_shapes.push_back(placed.dag.nodes[input].type.shape);
      }
      launch.k = node.dims[1];
      launch.parameters.assign(node.parameters().begin(), node.parameters().end());
      break;
    default:
      TENSORD_CHECK(node.primitive == Primitive::kRoutine);
      kernel.skeleton = Skeleton::kRoutine;
      kernel.routine = static_cast<ir::Routine>(node.dims[0]);
      launch.row_rank = 0;
      launch.k = node.dims[1];
  }
  return launch;
}

}  // namespace tensord::plan
