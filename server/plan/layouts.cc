#include <algorithm>
#include <utility>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;
using ir::Shape;
using ir::Strides;

// Dense in some order of its axes. Every tensor that outlives a batch is, so an update can always
// keep its base's layout, and fall back on that base without moving it.
bool IsGapless(const Shape& shape, const Strides& strides) {
  absl::InlinedVector<std::pair<int64_t, int64_t>, 4> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.emplace_back(strides[axis], shape[axis]);
  }
  std::ranges::sort(axes);
  int64_t expected = 1;
  for (const auto& [stride, side] : axes) {
    if (stride != expected) return false;
    expected *= side;
  }
  return expected != 0;
}

// Whether the last two axes form a matrix as BLAS takes it.
bool IsMatrix(const Shape& shape, const Strides& strides) {
  const auto lines_follow = [&](size_t outer, size_t inner) {
    return (shape[inner] == 1 || strides[inner] == 1) &&
           (shape[outer] == 1 || strides[outer] >= shape[inner]);
  };
  const size_t last = shape.size() - 1;
  return lines_follow(last - 1, last) || lines_follow(last, last - 1);
}

bool NeedsDenseInputs(Primitive primitive) {
  return (primitive >= Primitive::kSort && primitive <= Primitive::kRoutine) ||
         primitive == Primitive::kTransfer;
}

std::vector<bool> MustBeGapless(const Dag& dag) {
  std::vector<bool> needs(dag.size());
  for (const Node& node : dag.nodes) {
    if (IsUpdate(node.primitive)) needs[node.inputs[0]] = true;
  }
  for (const Result& result : dag.results) {
    if (result.layout == Layout::kGapless) needs[result.node] = true;
  }
  return needs;
}

class LayoutPass {
 public:
  std::vector<Strides> Run(Dag& dag) {
    const std::vector<bool> gapless = MustBeGapless(dag);
    out_.nodes.reserve(dag.size());
    strides_.reserve(dag.size());
    std::vector<NodeId> moved(dag.size());
    for (NodeId id = 0; id < dag.size(); ++id) {
      Node& node = dag.nodes[id];
      origin_ = dag.origins[id];
      for (NodeId& input : node.inputs) input = moved[input];
      PrepareInputs(node);
      const NodeId added = Add(std::move(node));
      moved[id] = gapless[id] && !CanBeKept(added) ? Copy(added) : added;
    }
    // No op reads a copy that is made for a reader outside, so none fails with it.
    origin_ = graph::kNoNode;
    for (const Result& result : dag.results) {
      const NodeId id = moved[result.node];
      out_.results.push_back({Has(id, result.layout) ? id : Copy(id), result.layout});
    }
    dag = std::move(out_);
    return std::move(strides_);
  }

 private:
  const Shape& ShapeOf(NodeId id) const { return out_.nodes[id].type.shape; }
  bool InMemory(NodeId id) const {
    const Primitive storage = out_.nodes[out_.storage[id]].primitive;
    return storage != Primitive::kConstant && storage != Primitive::kIota;
  }
  bool IsDenseInMemory(NodeId id) const {
    return InMemory(id) && ir::IsDense(ShapeOf(id), strides_[id]);
  }
  bool IsScalar(NodeId id) const {
    return ShapeOf(id).empty() && out_.nodes[out_.storage[id]].primitive == Primitive::kConstant;
  }

  bool CanBeKept(NodeId id) const {
    if (!InMemory(id)) return false;
    // A small view must not keep a large buffer alive.
    const Node& storage = out_.nodes[out_.storage[id]];
    if (2 * out_.nodes[id].type.bytes() < storage.type.bytes() + storage.surplus_bytes)
      return false;
    return ir::IsDense(ShapeOf(id), strides_[id]) || IsGapless(ShapeOf(id), strides_[id]);
  }

  bool Has(NodeId id, Layout layout) const {
    if (layout == Layout::kCompact) return IsDenseInMemory(id) && CanBeKept(id);
    return layout == Layout::kRowMajor ? IsDenseInMemory(id) : InMemory(id);
  }

  void PrepareInputs(Node& node) {
    const auto copy_unless = [&](NodeId& input, bool fit) {
      if (!fit) input = Copy(input);
    };
    if (node.primitive == Primitive::kReshape) {
      NodeId& x = node.inputs[0];
      copy_unless(x, ir::ReshapeStrides(ShapeOf(x), strides_[x], node.type.shape).has_value());
    } else if (node.primitive == Primitive::kMatmul) {
      for (NodeId& x : node.inputs)
        copy_unless(x, InMemory(x) && IsMatrix(ShapeOf(x), strides_[x]));
    } else if (node.primitive == Primitive::kGather || node.primitive == Primitive::kTopK ||
               node.primitive == Primitive::kScan) {
      copy_unless(node.inputs[0], InMemory(node.inputs[0]));
    } else if (node.primitive == Primitive::kScatter) {
      copy_unless(node.inputs[1], out_.storage[node.inputs[1]] != out_.storage[node.inputs[0]]);
      if (!IsScatterAdd(node)) return;
      for (NodeId& x : std::span(node.inputs).subspan(1)) copy_unless(x, InMemory(x));
    } else if (node.primitive == Primitive::kSpecial) {
      const bool dense = HasDenseOperands(static_cast<ir::Skeleton>(node.dims[0]));
      for (NodeId& x : node.inputs) {
        copy_unless(x, dense ? IsDenseInMemory(x) || IsScalar(x) : InMemory(x));
      }
    } else if (node.primitive == Primitive::kOverwrite) {
      for (NodeId& x : std::span(node.inputs).subspan(1)) {
        const bool apart = out_.storage[x] != out_.storage[node.inputs[0]];
        copy_unless(x, IsScalar(x) || (apart && IsDenseInMemory(x)));
      }
    } else if (node.primitive == Primitive::kCall) {
      PrepareArguments(node);
    } else if (NeedsDenseInputs(node.primitive)) {
      for (NodeId& x : node.inputs) copy_unless(x, IsDenseInMemory(x));
    }
  }

  void PrepareArguments(Node& call) {
    const NodeId own = origin_;
    const int64_t restored = call.dims[0];
    for (int64_t i = 0; i < std::ssize(call.inputs); ++i) {
      NodeId& x = call.inputs[i];
      // If this copy fails, there is nothing to fall back on.
      origin_ = i < restored ? out_.origins[x] : own;
      if (!IsDenseInMemory(x)) x = Copy(x);
    }
    origin_ = own;
    // Each result counts as a buffer of its own, so none may be a small part of another.
    for (const int64_t passed_on : std::span(call.dims).subspan(1)) {
      NodeId& x = call.inputs[passed_on];
      if (passed_on >= restored && !CanBeKept(x)) x = Copy(x);
    }
  }

  Strides StridesOf(const Node& node) const {
    const Shape& shape = node.type.shape;
    if (node.primitive == Primitive::kInput) return node.dims;
    if (node.primitive == Primitive::kConstant) return Strides(shape.size(), 0);
    if (IsUpdate(node.primitive)) return strides_[node.inputs[0]];
    if (!IsView(node.primitive)) return ir::DenseStrides(shape);

    const Shape& from = ShapeOf(node.inputs[0]);
    const Strides& strides = strides_[node.inputs[0]];
    if (node.primitive == Primitive::kReshape) return *ir::ReshapeStrides(from, strides, shape);
    Strides result(shape.size(), 0);
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (node.primitive == Primitive::kTranspose) {
        result[axis] = strides[node.dims[axis]];
      } else if (node.primitive == Primitive::kSlice) {
        result[axis] = strides[axis] * node.dims[axis];
      } else if (from[axis] != 1) {
        result[shape.size() - from.size() + axis] = strides[axis];
      }
    }
    return result;
  }

  NodeId Add(Node node) {
    const NodeId id = out_.size();
    strides_.push_back(StridesOf(node));
    out_.storage.push_back(IsView(node.primitive) ? out_.storage[node.inputs[0]] : id);
    out_.origins.push_back(origin_);
    out_.nodes.push_back(std::move(node));
    return id;
  }

  NodeId Copy(NodeId id) {
    const Node& x = out_.nodes[id];
    return Add({.primitive = Primitive::kMap, .device = x.device, .type = x.type, .inputs = {id}});
  }

  Dag out_;
  std::vector<Strides> strides_;
  NodeId origin_ = 0;
};

}  // namespace

std::vector<Strides> AssignLayouts(Dag& dag) { return LayoutPass().Run(dag); }

}  // namespace tensord::plan
