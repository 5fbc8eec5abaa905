#include "server/graph/graph.h"

#include <algorithm>

#include "kernels/ir/key.h"
#include "server/graph/error.h"

namespace tensord::graph {
namespace {

bool IsRowMajor(const Graph& graph, const Node& node) {
  if (node.primitive == Primitive::kInput) return ir::IsDense(node.type.shape, node.dims);
  if (node.primitive == Primitive::kReshape || node.primitive == Primitive::kAlias ||
      IsUpdate(node.primitive)) {
    return graph[node.inputs[0]].row_major;
  }
  return !IsLeaf(node.primitive) && !IsView(node.primitive);
}

// A view of memory is where that is, whichever device it was built for.
DeviceId DeviceOf(const Graph& graph, const Node& node) {
  if (!IsView(node.primitive)) return graph.target.device;
  const Node& shown = graph[node.inputs[0]];
  const bool in_memory = shown.primitive == Primitive::kInput || !IsLeaf(shown.primitive);
  return in_memory ? shown.device : graph.target.device;
}

}  // namespace

std::span<const DeviceTraits> HostAlone() {
  static const DeviceTraits kHost = {"cpu"};
  return {&kHost, 1};
}

void Graph::CheckRoom() const {
  if (spent <= kMaxPrimitives) return;
  throw Rejection{absl::ResourceExhaustedError(fmt::format(
      "{} primitives and operands in a batch; the limit is {}", spent, kMaxPrimitives))};
}

Value Graph::Add(Node node) {
  CheckShape(node.type.shape);
  ++spent;
  node.op_name = op_name;
  node.device = DeviceOf(*this, node);
  node.row_major = IsRowMajor(*this, node);
  if (size_ / kBlock == std::ssize(blocks_)) blocks_.emplace_back().reserve(kBlock);
  std::vector<Node>& block = blocks_[size_ / kBlock];
  block.resize(size_ % kBlock);  // Drops what Truncate left behind.
  block.push_back(std::move(node));
  return {*this, size_++};
}

int32_t Graph::AddScalar(ir::DType dtype, uint64_t bytes) {
  const auto [entry, added] = scalar_slots_.try_emplace({dtype, bytes}, scalars_.size());
  if (added) scalars_.push_back(bytes);
  return entry->second;
}

int32_t Graph::AddVariable() {
  scalars_.push_back(0);
  return static_cast<int32_t>(scalars_.size()) - 1;
}

int32_t Graph::AddSubgraph(std::shared_ptr<const Subgraph> subgraph) {
  subgraphs_.push_back(std::move(subgraph));
  return static_cast<int32_t>(subgraphs_.size()) - 1;
}

std::string Graph::Structure() const {
  ir::KeyWriter key;
  key.Add(size_);
  for (NodeId id = 0; id < size_; ++id) {
    const Node& node = (*this)[id];
    key.Add(node.primitive, node.op, node.reduction, node.restores, node.fallback, node.tf32,
            node.replaces_loop, node.device, node.slot, node.surplus_bytes, node.type.dtype);
    key.AddList(node.type.shape);
    key.AddList(node.inputs);
    key.AddList(node.dims);
  }
  return std::move(key).Finish();
}

void CheckShape(const ir::Shape& shape) {
  if (shape.size() > ir::kMaxRank) {
    Reject(ErrorKind::kValue, "a shape has {} axes; the limit is {}", shape.size(), ir::kMaxRank);
  }
  // A side of 0 excuses no other: reducing it away would bring them back.
  int64_t count = 1;
  for (const int64_t side : shape) {
    if (side < 0) Reject(ErrorKind::kValue, "shape {} has a negative side", ir::ToString(shape));
    if (__builtin_mul_overflow(count, std::max<int64_t>(side, 1), &count) ||
        count > ir::kMaxElements) {
      Reject(ErrorKind::kValue, "shape {} is too large; the limit is 2^48 elements",
             ir::ToString(shape));
    }
  }
}

}  // namespace tensord::graph
