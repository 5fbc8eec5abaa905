// A batch as a list of primitives, each after its inputs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "kernels/ir/gaps.h"
#include "kernels/ir/layout.h"
#include "kernels/ir/scalar.h"

namespace tensord::graph {

using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

// A position in the daemon's list of devices.
using DeviceId = uint8_t;

// Counting operands too, and all that programs and gradients add.
inline constexpr int64_t kMaxPrimitives = 1 << 21;

// What formulas may know of a device.
struct DeviceTraits {
  std::string name;
  bool is_accelerator = false;
  bool multiplies_halves = false;
  // Its work is built for an accelerator, but each step of it may run there or on the host.
  bool is_automatic = false;
  // The device whose memory and kernels it uses: itself, unless it is automatic.
  DeviceId hardware = 0;
  // The limit on an accelerator's memory.
  int64_t memory_bytes = 0;
  ir::Gaps gaps;
};

std::span<const DeviceTraits> HostAlone();

// What a graph hands down to its subgraphs.
struct Settings {
  // By DeviceId. The last is the host, where routines run.
  std::span<const DeviceTraits> devices = HostAlone();
  bool tf32 = false;
  // The one that is called "auto".
  DeviceId automatic = 0;
  // A gradient will be taken of the nodes that are added now.
  bool differentiates = false;
};

// The device that nodes are built for.
struct Target {
  DeviceId device = 0;
  // The device is the host, in place of the one that the op is for.
  bool falls_back = false;
};

enum class Primitive : uint8_t {
  kInput,     // The batch's tensor number `slot`; `dims` are its strides.
  kConstant,  // The batch's scalar number `slot`, in every element.
  kIota,      // Each element's row-major position.

  kReshape,
  kTranspose,  // `dims` is the order of the input's axes.
  kBroadcast,
  kSlice,  // (x, a constant start for each axis); `dims` are the steps.

  kMap,      // `op`. Each input is a constant or has the result's shape.
  kReduce,   // `reduction` over the ascending axes `dims`, which stay as sides of 1.
  kGather,   // (x, index): x at `index` on the axis dims[0]; the index has the result's shape.
  kMatmul,   // ([batch..., m, k], [batch..., k, n]); the batch axes broadcast.
  kTopK,     // Positions of the greatest elements on the last axis.
  kScan,     // The running `reduction` along the axis dims[0].
  kSort,     // Unsigned keys, ascending on the last axis.
  kArgSort,  // Their positions; of equals, the earliest first.
  kNonzero,  // The positions in a vector of booleans that are true, whose number has been measured.
  kRoutine,  // The ir::Routine dims[0], with the parameter dims[1].
  kSpecial,  // The form `slot` of the ir::Skeleton dims[0]; then its work, and its parameters.
  // The graph's subgraph number `slot`. Its first dims[0] results restore, and the other `dims` are
  // the arguments that a result may show.
  kCall,
  kConcat,   // Along the axis dims[0].
  kUpdate,   // (x, value, starts...): x, with `value` in the region that kSlice would read.
  kScatter,  // (x, value, index): x, with `value` where kGather would read.
  // (x, operands...): x, as a special kernel changes it. Otherwise as kSpecial.
  kOverwrite,

  kTransfer,  // Its input is on another device.
  kResult,    // Number `slot` of the call that is its last input.
  kAlias,     // Its first input, but its gradient goes to the others, by `rule`.
};

constexpr bool IsLeaf(Primitive primitive) { return primitive <= Primitive::kIota; }
constexpr bool IsView(Primitive primitive) {
  return primitive >= Primitive::kReshape && primitive <= Primitive::kSlice;
}
constexpr bool IsFusible(Primitive primitive) {
  return primitive >= Primitive::kMap && primitive <= Primitive::kGather;
}
constexpr bool IsUpdate(Primitive primitive) {
  return primitive >= Primitive::kUpdate && primitive <= Primitive::kOverwrite;
}
constexpr bool IsSpecial(Primitive primitive) {
  return primitive == Primitive::kSpecial || primitive == Primitive::kOverwrite;
}

class Graph;
class Value;
struct Pullback;
struct Subgraph;

using Values = absl::InlinedVector<Value, 3>;
using GradientRule = Values (*)(const Pullback&);
// Words the error of a check on the device, from what that left in its error slot.
using Complaint = absl::Status (*)(std::span<const int64_t> parameters, int64_t offender);

// Structure alone: data and scalar values stay outside, so equal nodes mean an equal plan.
struct Node {
  Primitive primitive;
  ir::ScalarOp op = ir::ScalarOp::kCast;
  ir::ReduceOp reduction = ir::ReduceOp::kSum;
  // An update that yields its first input, not an error, if it fails.
  bool restores = false;
  // It runs on the host because its op's device cannot run it.
  bool fallback = false;
  // A float32 product that may lose precision for speed.
  bool tf32 = false;
  // It is the one node that is counted for a loop that kernels or a formula have replaced.
  bool replaces_loop = false;
  // It is known to lie in row-major order if it is stored. Set by Graph::Add.
  bool row_major = false;
  DeviceId device = 0;
  int32_t slot = 0;
  // For an input: the bytes of its buffer that lie outside it.
  int64_t surplus_bytes = 0;
  ir::TensorType type;
  absl::InlinedVector<NodeId, 4> inputs;
  ir::Dims dims;
  GradientRule rule = nullptr;
  // Of a special kernel that checks its operands, or a check that is not of an index.
  Complaint complaint = nullptr;
  // Of the innermost op that made it, for errors. Set by Graph::Add.
  const char* op_name = nullptr;

  // Those of a special kernel, or of a check with a complaint.
  std::span<const int64_t> parameters() const {
    return std::span(dims).subspan(IsSpecial(primitive) ? 2 : 0);
  }

  bool operator==(const Node&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Node& node) {
    return Hash::combine(std::move(hash), node.primitive, node.op, node.reduction, node.slot,
                         node.type.dtype, node.type.shape, node.inputs, node.dims);
  }
};

// A node of a graph under construction.
class Value {
 public:
  Value(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  NodeId id() const { return id_; }
  // These references last as long as the node does.
  const Node& node() const;
  const ir::TensorType& type() const { return node().type; }
  const ir::Shape& shape() const { return type().shape; }
  ir::DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }

 private:
  Graph* graph_;
  NodeId id_;
};

class Graph {
 public:
  Settings settings;
  // For the nodes that are added from now on; but a view is where its memory is.
  Target target;
  const char* op_name = "";
  // The first node of the op that is being added.
  NodeId op_start = 0;
  // Toward kMaxPrimitives, of all that was ever added here or in a graph above or below.
  int64_t spent = 0;

  const DeviceTraits& traits() const { return settings.devices[target.device]; }
  DeviceId host() const { return settings.devices.size() - 1; }
  // Rejects a graph that is past kMaxPrimitives. For whatever adds nodes without a bound.
  void CheckRoom() const;

  // Rejects a shape that is past the limits.
  Value Add(Node node);
  // Equal scalars get one slot, so that the planner can see that two ops are equal.
  int32_t AddScalar(ir::DType dtype, uint64_t bytes);
  // A slot that no other scalar shares, for one whose value changes.
  int32_t AddVariable();
  int32_t AddSubgraph(std::shared_ptr<const Subgraph> subgraph);
  // Forgets the nodes from `size` on.
  void Truncate(NodeId size) { size_ = size; }

  NodeId size() const { return size_; }
  const Node& operator[](NodeId id) const { return blocks_[id / kBlock][id % kBlock]; }
  Node& operator[](NodeId id) { return blocks_[id / kBlock][id % kBlock]; }
  const std::vector<uint64_t>& scalars() const { return scalars_; }
  const std::shared_ptr<const Subgraph>& subgraph(int32_t slot) const { return subgraphs_[slot]; }
  // Equal for two graphs if, and only if, their nodes have the same structure.
  std::string Structure() const;

 private:
  // Nodes never move, so a formula may hold a shape while it adds more.
  static constexpr NodeId kBlock = 64;

  std::vector<std::vector<Node>> blocks_;
  NodeId size_ = 0;
  std::vector<uint64_t> scalars_;
  absl::flat_hash_map<std::pair<ir::DType, uint64_t>, int32_t> scalar_slots_;
  std::vector<std::shared_ptr<const Subgraph>> subgraphs_;
};

inline const Node& Value::node() const { return (*graph_)[id_]; }

// Builds for another device while it lasts.
class Detour {
 public:
  Detour(Graph& graph, Target target) : graph_(graph), own_(std::exchange(graph.target, target)) {}
  // To where x is.
  explicit Detour(Value x) : Detour(x.graph(), {x.node().device}) {}
  Detour(const Detour&) = delete;
  ~Detour() { graph_.target = own_; }

 private:
  Graph& graph_;
  const Target own_;
};

// Rejects a rank above ir::kMaxRank, a negative side, or more than ir::kMaxElements elements.
void CheckShape(const ir::Shape& shape);

}  // namespace tensord::graph
