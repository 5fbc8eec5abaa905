#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/plan/passes.h"

namespace tensord::plan {

// What is known about the nodes before the one whose kernel is being built.
struct Placed {
  const Dag& dag;
  const Fusion& fusion;
  // Valid for stored nodes, leaves and their views.
  std::vector<View> views;
  // Each node, or the first one under it that is not a reshape or a broadcast.
  std::vector<NodeId> sources;
};

// Turns a group into the program and the operands of a launch.
class KernelBuilder {
 public:
  // Computes the group's members; `shape` is that of its output. Index checks join `checks`.
  KernelBuilder(const Placed& placed, int32_t group, const ir::Shape& shape,
                std::vector<Check>& checks);

  // The launch that stores `value`, or scatters it by `index`, to a view of that shape.
  Launch Store(NodeId value, const View& output) &&;
  Launch Scatter(NodeId value, NodeId index, const View& output) &&;

 private:
  void Compute(NodeId id, std::vector<Check>& checks);
  uint16_t ValueOf(NodeId id, bool per_row);
  uint16_t Append(ir::Instruction instruction);
  uint16_t AddOperand(const View& view, ir::DType dtype);
  View InLaunch(View view, const ir::Shape& shape, bool per_row) const;
  ir::Dims RowsFirst(const ir::Dims& dims) const;
  Launch Finish(ir::Skeleton skeleton, const View& output);

  const Placed& placed_;
  const Group& group_;
  const ir::Shape& shape_;
  Launch launch_;
  absl::flat_hash_map<std::pair<NodeId, bool>, uint16_t> values_;
};

// Copies the elements that `from` shows to `to`.
Launch CopyLaunch(const ir::TensorType& type, View from, View to);

}  // namespace tensord::plan
