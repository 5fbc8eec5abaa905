// Walks from the results to the inputs. A node joins the kernel that reads it if it has no other
// reader and the kernel has room; otherwise it is stored, and starts a kernel of its own. Nothing
// is computed twice.
#include <algorithm>
#include <bit>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

using graph::kNoNode;
using graph::Node;
using graph::Primitive;

// How `full` relates to `collapsed`, the same shape with sides of 1 on some axes.
Space SpaceOf(const ir::Shape& full, const ir::Shape& collapsed) {
  Space space;
  const size_t added = full.size() - collapsed.size();
  for (size_t axis = 0; axis < full.size(); ++axis) {
    if (full[axis] == 1) continue;
    if (axis < added || collapsed[axis - added] == 1) space.reduced |= 1U << space.shape.size();
    space.shape.push_back(full[axis]);
  }
  return space;
}

// Whether a kernel can hold whole rows: they are short, and are the last axes.
bool HasShortRows(const Space& space) {
  const size_t row_rank = space.shape.size() - std::popcount(space.reduced);
  const int64_t length = ir::ElementCount({space.shape.begin() + row_rank, space.shape.end()});
  return std::cmp_greater_equal(std::countr_zero(space.reduced), row_rank) && length > 0 &&
         length <= ir::kMaxRowLength;
}

// Who reads a node.
struct Use {
  static constexpr int32_t kNobody = -1;
  static constexpr int32_t kFromMemory = -2;

  int32_t group = kNobody;
  bool like_output = true;

  bool operator==(const Use&) const = default;
};

constexpr Use kStored = {Use::kFromMemory};

// A node may keep this many times its own size in temporaries alive, or else this many bytes.
constexpr int64_t kHeldPerStored = 3;
constexpr int64_t kHeldFreely = 256 << 10;

// What a group may still take. The counts are upper bounds.
struct Room {
  // The node at whose place in the batch its kernel runs.
  NodeId position = 0;
  // Of the temporaries that it reads, which must all last until then.
  int64_t held_bytes = 0;
  int instructions = 0;
  int operands = 0;
  int lengthy = 0;
  // It writes part of a buffer, so it has no rows.
  bool partial = false;
  // It overwrites a live value, so every index must be checked before it starts.
  bool overwrites = false;
};

class FusePass {
 public:
  FusePass(const Dag& dag, std::span<const graph::DeviceTraits> devices,
           const std::vector<bool>& must_store)
      : dag_(dag),
        devices_(devices),
        must_store_(must_store),
        uses_(dag.size()),
        counted_(dag.size()),
        holders_(dag.size(), Use::kNobody) {
    fusion_.placements.resize(dag.size());
  }

  Fusion Run() && {
    FindRowReductions();
    FindUpdates();
    for (const Result& result : dag_.results) uses_[result.node] = kStored;
    for (NodeId id = dag_.size(); id-- > 0;) {
      Visit(id);
      if (fusion_.placements[id].stored && holders_[id] != Use::kNobody) {
        rooms_[holders_[id]].held_bytes += dag_.nodes[id].type.bytes();
      }
    }
    for (Group& group : fusion_.groups) std::ranges::reverse(group.members);
    return std::move(fusion_);
  }

 private:
  const ir::Shape& InputShape(const Node& node) const {
    return dag_.nodes[node.inputs[0]].type.shape;
  }
  Space ReducedSpace(const Node& node) const { return SpaceOf(InputShape(node), node.type.shape); }

  // A view that only adds or drops sides of 1, which kernels do not see.
  bool IsTransparent(const Node& node) const {
    return (node.primitive == Primitive::kReshape || node.primitive == Primitive::kBroadcast) &&
           ir::Squeeze(node.type.shape) == ir::Squeeze(InputShape(node));
  }

  void FindRowReductions() {
    row_reductions_.assign(dag_.size(), kNoNode);
    for (NodeId id = 0; id < dag_.size(); ++id) {
      const Node& node = dag_.nodes[id];
      if (node.primitive == Primitive::kReduce && HasShortRows(ReducedSpace(node))) {
        row_reductions_[id] = id;
      } else if (node.primitive == Primitive::kMap || IsTransparent(node)) {
        for (const NodeId input : node.inputs) {
          row_reductions_[id] = std::max(row_reductions_[id], row_reductions_[input]);
        }
      }
    }
  }

  void FindUpdates() {
    updates_.assign(dag_.size(), kNoNode);
    for (NodeId id = 0; id < dag_.size(); ++id) {
      const Node& node = dag_.nodes[id];
      if (IsUpdate(node.primitive)) updates_[dag_.storage[node.inputs[0]]] = id;
    }
  }

  // Joining delays a node, and so keeps what it reads alive. That must cost neither an update its
  // chance to write in place, nor much more memory than storing the node would.
  bool CanWait(NodeId id, const Room& room) const {
    const Node& node = dag_.nodes[id];
    if (room.held_bytes > std::max(kHeldPerStored * node.type.bytes(), kHeldFreely)) return false;
    return std::ranges::none_of(node.inputs, [&](NodeId input) {
      const NodeId update = updates_[dag_.storage[input]];
      return id < update && update < room.position;
    });
  }

  void Visit(NodeId id) {
    const Node& node = dag_.nodes[id];
    if (IsLeaf(node.primitive) || node.primitive == Primitive::kResult) return;
    if (IsView(node.primitive)) return Read(node.inputs[0], UseThrough(node, uses_[id]));
    if (IsFusible(node.primitive)) return Place(id);
    fusion_.placements[id] = {.group = static_cast<int32_t>(rooms_.size()), .stored = true};
    if (node.primitive == Primitive::kConcat) {
      for (const NodeId part : node.inputs) Load(part, NewGroup({.position = id, .partial = true}));
    } else if (IsFusedUpdate(node)) {
      const Use use =
          NewGroup({.position = id, .instructions = 1, .partial = true, .overwrites = true});
      Read(node.inputs[0], kStored);
      Load(node.inputs[1], use);
      if (node.primitive == Primitive::kScatter) {
        // The value may have been computed from any part of the base.
        Read(node.inputs[1], kStored);
        Load(node.inputs[2], use);
      }
    } else {
      for (const NodeId input : node.inputs) Read(input, kStored);
    }
  }

  // How the input of a view is used, if the view is used as `use`.
  Use UseThrough(const Node& view, Use use) {
    if (use.group < 0) return kStored;
    if (IsTransparent(view)) return use;
    // Spreading a reduction back over its rows, as softmax does, can stay in the kernel.
    const NodeId reduction = row_reductions_[view.inputs[0]];
    if (view.primitive != Primitive::kBroadcast || reduction == kNoNode) return kStored;
    const Space space = SpaceOf(view.type.shape, InputShape(view));
    if (space != ReducedSpace(dag_.nodes[reduction]) || !Adopt(use, space, false)) return kStored;
    return {use.group, !use.like_output};
  }

  // Whether the group has, or can now take, this space, with `use` being per row or per element.
  bool Adopt(Use use, const Space& space, bool per_row) {
    Group& group = fusion_.groups[use.group];
    if (rooms_[use.group].partial) return false;
    if (!group.space) {
      group.space = space;
      group.output_per_row = per_row;
      return true;
    }
    return group.space == space && HasShortRows(space) &&
           (use.like_output == group.output_per_row) == per_row;
  }

  bool Join(NodeId id, Use use) {
    const Node& node = dag_.nodes[id];
    if (must_store_[id] || use.group < 0) return false;
    const Room& room = rooms_[use.group];
    const int added = static_cast<int>(node.inputs.size()) + 1;
    if (room.instructions + added > ir::kMaxInstructions) return false;
    if (room.operands + added > ir::kMaxOperands) return false;
    if (IsLengthy(node) && room.lengthy == devices_[node.device].gaps.most_lengthy) return false;
    if ((IsCheck(node) && room.overwrites) || !CanWait(id, room)) return false;
    return node.primitive != Primitive::kReduce || Adopt(use, ReducedSpace(node), true);
  }

  void Place(NodeId id) {
    const Node& node = dag_.nodes[id];
    Use use = uses_[id];
    const bool joins = Join(id, use);
    if (!joins) {
      use = NewGroup({.position = id});
      if (node.primitive == Primitive::kReduce) Adopt(use, ReducedSpace(node), true);
    }
    fusion_.placements[id] = {use.group, !joins, use.like_output};
    fusion_.groups[use.group].members.push_back(id);

    // It takes the place of the load that was counted for it, or for a view of it.
    Room& room = rooms_[use.group];
    if (counted_[id] != use) ++room.instructions;
    if (joins) --room.operands;
    if (IsCheck(node)) ++room.operands;
    if (IsLengthy(node)) ++room.lengthy;

    if (node.primitive == Primitive::kReduce) {
      Load(node.inputs[0], {use.group, !use.like_output});
    } else if (node.primitive == Primitive::kGather) {
      ++room.operands;
      Read(node.inputs[0], kStored);
      holders_[dag_.storage[node.inputs[0]]] = use.group;
      Load(node.inputs[1], use);
    } else {
      for (const NodeId input : node.inputs) Load(input, use);
    }
  }

  static bool IsCheck(const Node& node) {
    return node.primitive == Primitive::kMap && node.op == ir::ScalarOp::kCheckIndex;
  }

  static bool IsLengthy(const Node& node) {
    return node.primitive == Primitive::kMap ? ir::IsLengthy(node.op)
                                             : node.primitive == Primitive::kReduce;
  }

  Use NewGroup(Room room) {
    rooms_.push_back(room);
    fusion_.groups.emplace_back();
    return {static_cast<int32_t>(rooms_.size()) - 1};
  }

  void Read(NodeId id, Use use) {
    uses_[id] = uses_[id].group == Use::kNobody || uses_[id] == use ? use : kStored;
  }

  // A read by a kernel's program, which costs it an operand unless the node joins it.
  void Load(NodeId id, Use use) {
    Read(id, use);
    holders_[dag_.storage[id]] = use.group;
    if (counted_[id] == use) return;
    counted_[id] = use;
    ++rooms_[use.group].instructions;
    ++rooms_[use.group].operands;
  }

  const Dag& dag_;
  const std::span<const graph::DeviceTraits> devices_;
  const std::vector<bool>& must_store_;
  std::vector<Use> uses_;
  // The last use for which each node was counted as a load.
  std::vector<Use> counted_;
  // A group that reads each node's buffer.
  std::vector<int32_t> holders_;
  // The last update of each node's buffer.
  std::vector<NodeId> updates_;
  // For a node computed elementwise from a reduction with short rows: that reduction.
  std::vector<NodeId> row_reductions_;
  std::vector<Room> rooms_;
  Fusion fusion_;
};

}  // namespace

Fusion Fuse(const Dag& dag, std::span<const ir::Strides> strides,
            std::span<const graph::DeviceTraits> devices, bool optimize) {
  // A cut also stores what its two sides share, which may call for another.
  constexpr int kMostRounds = 4;
  std::vector<bool> must_store(dag.size(), !optimize);
  Fusion fusion = FusePass(dag, devices, must_store).Run();
  for (int round = 0; round < kMostRounds; ++round) {
    const std::vector<NodeId> cuts = FindCuts(dag, strides, devices, fusion);
    if (cuts.empty()) break;
    for (NodeId id = 0; id < dag.size(); ++id) must_store[id] = fusion.placements[id].stored;
    for (const NodeId id : cuts) must_store[id] = true;
    fusion = FusePass(dag, devices, must_store).Run();
  }
  return fusion;
}

}  // namespace tensord::plan
