// The planner's passes, in order. Each is a pure function and takes linear time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/graph/graph.h"
#include "server/plan/plan.h"

namespace tensord::plan {

// It has the inputs (x, value, index), perhaps the order that sorts the index, and no program.
inline bool IsScatterAdd(const graph::Node& node) {
  return node.primitive == graph::Primitive::kScatter && node.op == ir::ScalarOp::kAdd;
}

// An update whose value is computed in its own kernel.
inline bool IsFusedUpdate(const graph::Node& node) {
  return IsUpdate(node.primitive) && !IsSpecial(node.primitive) && !IsScatterAdd(node);
}

// The planner's own copy of a graph.
struct Dag {
  std::vector<graph::Node> nodes;
  // For each node, the graph's node that it stands for or serves.
  std::vector<NodeId> origins;
  // For each node, the one whose elements it shows: itself, unless it is a view. Set by
  // AssignLayouts.
  std::vector<NodeId> storage;
  std::vector<Result> results;

  NodeId size() const { return static_cast<NodeId>(nodes.size()); }
};

// Drops the nodes that no result needs and the aliases, and merges equal ones.
Dag Simplify(const graph::Graph& graph, std::span<const Result> results, bool optimize,
             std::vector<NodeId>& representatives);

// Reorders the nodes so that independent ones that can share a launch are neighbours.
void BringTogether(Dag& dag);

// Adds a copy wherever a value is needed in a layout that it does not have, and returns the strides
// that each node has if it is stored.
std::vector<ir::Strides> AssignLayouts(Dag& dag);

// What a kernel iterates over: a shape with no sides of 1, some of whose axes are reduced.
struct Space {
  ir::Shape shape;
  uint32_t reduced = 0;

  bool operator==(const Space&) const = default;
};

// The nodes that one kernel computes.
struct Group {
  // Ascending.
  std::vector<NodeId> members;
  // Set if the kernel has rows; otherwise it iterates over its output.
  std::optional<Space> space;
  bool output_per_row = false;
};

struct Fusion {
  static constexpr int32_t kNoGroup = -1;

  struct Placement {
    // A map, reduction or gather is a member of this group. Any other computed node has it and the
    // next ones for what it writes: a concat one for each part, an update just one.
    int32_t group = kNoGroup;
    // The node has a buffer of its own.
    bool stored = false;
    // It has as many values as its group's output: one per row if that has, else one per element.
    bool like_output = true;
  };

  std::vector<Placement> placements;
  std::vector<Group> groups;
};

// Decides which nodes are stored, and which kernel computes each of the rest.
Fusion Fuse(const Dag& dag, std::span<const ir::Strides> strides,
            std::span<const graph::DeviceTraits> devices, bool optimize);

// Its part: the nodes that must be stored too, or else a kernel would crowd its accelerator.
std::vector<NodeId> FindCuts(const Dag& dag, std::span<const ir::Strides> strides,
                             std::span<const graph::DeviceTraits> devices, const Fusion& fusion);

// Gives each kernel its own copy of a cheap op on one input, where all can then fuse it.
void RepeatCheapMaps(Dag& dag, std::vector<ir::Strides>& strides, Fusion& fusion,
                     std::span<const graph::DeviceTraits> devices);

// Writes the steps, with everything but their `donors` and `frees`. Their buffers are numbered on
// from the plan's `buffer_count`.
void EmitSteps(const Dag& dag, const std::vector<ir::Strides>& strides, const Fusion& fusion,
               Plan& plan);

// Then comes PlaceSteps, in placement.h.

// Sets the steps' `companions`.
void FindCompanions(Plan& plan);

// Frees each buffer after its last reader, and lets that reader overwrite it where that is safe.
void AssignBuffers(Plan& plan, std::span<const Result> results, BufferId input_count,
                   bool optimize);

// Notes when each buffer is read next, for a device that cannot hold them all.
void Forecast(Plan& plan, BufferId input_count);

}  // namespace tensord::plan
