#include "server/graph/locate.h"

#include <algorithm>
#include <numeric>

#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

// The coordinates in what a transpose, a broadcast or a slice shows, of those in the view.
Values Behind(Value view, const Values& coordinates) {
  Graph& graph = view.graph();
  const Node& node = view.node();
  const ir::Shape& shape = graph[node.inputs[0]].type.shape;
  Values behind(coordinates.end() - shape.size(), coordinates.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Value& own = behind[axis];
    if (node.primitive == Primitive::kTranspose) {
      behind[node.dims[axis]] = coordinates[axis];
    } else if (node.primitive == Primitive::kSlice) {
      own = Value(graph, node.inputs[axis + 1]) + own * Like(own, node.dims[axis]);
    } else if (shape[axis] == 1) {
      own = own * Like(own, int64_t{0});
    }
  }
  return behind;
}

}  // namespace

ir::Dims InverseOrder(const ir::Dims& order) {
  ir::Dims inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

// An input may be stored transposed, and an update lies as its base does.
ir::Dims AxesInMemory(Value x) {
  ir::Dims order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  // For each axis of x, that of `node`.
  ir::Dims axes = order;
  const Node* node = &x.node();
  for (int depth = 0; depth < ir::kMaxRank; ++depth) {
    if (node->primitive == Primitive::kTranspose) {
      for (int64_t& axis : axes) axis = node->dims[axis];
    } else if (!IsUpdate(node->primitive)) {
      break;
    }
    node = &x.graph()[node->inputs[0]];
  }
  const bool has_strides = node->primitive == Primitive::kInput;
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) {
    return has_strides ? node->dims[axes[axis]] : -axes[axis];
  });
  return order;
}

Value ElementsAt(Value x, Values coordinates) {
  ir::Shape shape;
  for (const Value coordinate : coordinates) shape = BroadcastShapes(shape, coordinate.shape());
  // Every coordinate stays a part of the position, so that a failed check fails the result.
  Value position = Constant(x.graph(), int64_t{0}, ir::DType::kInt64, shape);
  const auto steps_back = [&] {
    const Node& node = x.node();
    return IsView(node.primitive) && node.primitive != Primitive::kReshape;
  };
  for (int depth = 0; depth < ir::kMaxRank && steps_back(); ++depth) {
    const Value base(x.graph(), x.node().inputs[0]);
    for (int axis = 0; axis < x.rank() - base.rank(); ++axis) {
      position = position + coordinates[axis] * Like(position, int64_t{0});
    }
    coordinates = Behind(x, coordinates);
    x = base;
  }
  const ir::Dims order = AxesInMemory(x);
  for (const int64_t axis : order) {
    position = position * Like(position, x.shape()[axis]) + coordinates[axis];
  }
  return Reshape(Gather(Flatten(Transpose(x, order)), Flatten(position), 0), shape);
}

}  // namespace tensord::graph
