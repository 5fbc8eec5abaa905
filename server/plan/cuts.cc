// A fused kernel needs all of its operands at once, where its ops would need two or three each.
// This finds the nodes to store so that a GPU has room for every kernel.
#include <algorithm>
#include <functional>
#include <utility>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;

// The most of a GPU's memory that a kernel's tensors may take. The rest is for scratch, and for the
// pool's rounding.
constexpr double kKernelShare = 0.875;

// Sums of these may pass any integer.
double BytesOf(const Node& node) { return static_cast<double>(node.type.bytes()); }

class Cutter {
 public:
  Cutter(const Dag& dag, std::span<const ir::Strides> strides,
         std::span<const graph::DeviceTraits> devices, const Fusion& fusion)
      : dag_(dag), strides_(strides), devices_(devices), fusion_(fusion), cones_(dag.size()) {}

  // Inputs come first, so every node is weighed with the cuts beneath it made.
  std::vector<NodeId> Run() && {
    for (NodeId id = 0; id < dag_.size(); ++id) {
      const Node& node = dag_.nodes[id];
      const bool fuses = IsFusible(node.primitive) || IsUpdate(node.primitive) ||
                         node.primitive == Primitive::kConcat;
      if (fuses && devices_[node.device].is_accelerator) Visit(id);
    }
    return std::move(cuts_);
  }

 private:
  // A node, with the nodes beneath it that its kernel computes.
  struct Cone {
    // The stored nodes, and the views of them, that it loads.
    std::vector<NodeId> loads;
    double loaded_bytes = 0;
    // Of its largest node. A cut may cause any to be stored.
    double largest_bytes = 0;
    bool is_fused = false;
  };

  void Visit(NodeId id) {
    const Node& node = dag_.nodes[id];
    const bool stored = fusion_.placements[id].stored;
    const double limit = kKernelShare * static_cast<double>(devices_[node.device].memory_bytes);
    const auto is_too_large = [&](const Cone& cone) {
      // A node that is larger than what it is made from will never be cut, so it needs no memory.
      const bool written = stored || BytesOf(node) < cone.loaded_bytes;
      return cone.loaded_bytes + (written ? BytesOf(node) : 0) > limit;
    };
    Cone cone = ConeOf(node);
    if (is_too_large(cone)) {
      std::vector<NodeId> candidates = Candidates(node, limit);
      // A concat may have any number, so the cone is made again only after twice as many cuts.
      for (size_t done = 0; done < candidates.size() && is_too_large(cone); cone = ConeOf(node)) {
        for (const size_t end = std::min(2 * done + 1, candidates.size()); done < end; ++done) {
          cones_[candidates[done]].is_fused = false;
          cuts_.push_back(candidates[done]);
        }
      }
    }
    if (!stored) cones_[id] = std::move(cone);
  }

  // The inputs whose storing might help, those that are most smaller than their sources first.
  std::vector<NodeId> Candidates(const Node& node, double limit) const {
    const auto saving = [&](NodeId id) {
      return cones_[id].loaded_bytes - BytesOf(dag_.nodes[id]);
    };
    const auto has_excerpt = [&](NodeId id) {
      return std::ranges::any_of(cones_[id].loads,
                                 [&](NodeId load) { return dag_.storage[load] != load; });
    };
    std::vector<NodeId> candidates;
    for (const NodeId input : node.inputs) {
      const NodeId id = dag_.storage[input];
      if (cones_[id].is_fused && (saving(id) > 0 || has_excerpt(id)) &&
          cones_[id].largest_bytes <= limit) {
        candidates.push_back(id);
      }
    }
    std::ranges::stable_sort(candidates, std::greater(), saving);
    return candidates;
  }

  Cone ConeOf(const Node& node) const {
    Cone cone = {.largest_bytes = BytesOf(node), .is_fused = true};
    // An update's base becomes its output.
    for (const NodeId input : std::span(node.inputs).subspan(IsUpdate(node.primitive) ? 1 : 0)) {
      const NodeId storage = dag_.storage[input];
      const Primitive primitive = dag_.nodes[storage].primitive;
      if (const Cone& below = cones_[storage]; below.is_fused) {
        cone.loads.insert(cone.loads.end(), below.loads.begin(), below.loads.end());
        cone.largest_bytes = std::max(cone.largest_bytes, below.largest_bytes);
      } else if (primitive != Primitive::kConstant && primitive != Primitive::kIota) {
        cone.loads.push_back(IsExcerpt(input) ? input : storage);
      }
    }
    const auto storage = [&](NodeId id) { return dag_.storage[id]; };
    std::ranges::sort(cone.loads, {}, [&](NodeId id) { return std::pair(storage(id), id); });
    cone.loads.erase(std::unique(cone.loads.begin(), cone.loads.end()), cone.loads.end());
    for (auto load = cone.loads.begin(); load != cone.loads.end();) {
      const auto end =
          std::ranges::upper_bound(load, cone.loads.end(), storage(*load), {}, storage);
      // Two ranges of a buffer are loaded with all that lies between them, which may be all.
      cone.loaded_bytes += RangeBytes(end - load > 1 ? storage(*load) : *load);
      load = end;
    }
    return cone;
  }

  // Whether a kernel that reads it would load less than its whole buffer.
  bool IsExcerpt(NodeId id) const {
    const double whole = RangeBytes(dag_.storage[id]);
    const auto memory = static_cast<double>(devices_[dag_.nodes[id].device].memory_bytes);
    return whole * kLargeBufferDivisor > memory && 2 * RangeBytes(id) <= whole;
  }

  // From its first element in memory to its last.
  double RangeBytes(NodeId id) const {
    const ir::TensorType& type = dag_.nodes[id].type;
    return static_cast<double>(SpanOf(type.shape, strides_[id]) * SizeOf(type.dtype));
  }

  const Dag& dag_;
  std::span<const ir::Strides> strides_;
  std::span<const graph::DeviceTraits> devices_;
  const Fusion& fusion_;
  std::vector<Cone> cones_;
  std::vector<NodeId> cuts_;
};

// Whether the GPU would have room for everything that is stored at once, as it usually has.
bool IsRoomy(const Dag& dag, std::span<const graph::DeviceTraits> devices, const Fusion& fusion) {
  double share = 0;
  for (NodeId id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    const bool in_memory = fusion.placements[id].stored || node.primitive == Primitive::kInput ||
                           node.primitive == Primitive::kResult;
    if (!in_memory || !devices[node.device].is_accelerator) continue;
    share += BytesOf(node) / static_cast<double>(devices[node.device].memory_bytes);
  }
  return share <= kKernelShare;
}

}  // namespace

std::vector<NodeId> FindCuts(const Dag& dag, std::span<const ir::Strides> strides,
                             std::span<const graph::DeviceTraits> devices, const Fusion& fusion) {
  if (IsRoomy(dag, devices, fusion)) return {};
  return Cutter(dag, strides, devices, fusion).Run();
}

}  // namespace tensord::plan
