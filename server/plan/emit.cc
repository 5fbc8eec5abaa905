// Gives every stored node a buffer and a step that fills it.
#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "server/plan/kernel_builder.h"
#include "server/plan/passes.h"
#include "server/plan/special.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;
using ir::Source;

// Whether the launch reads the buffer of `region` anywhere but at the element that it would write.
bool ReadsWhatItWrites(const Launch& launch, const View& region) {
  return std::ranges::any_of(launch.operands, [&](const View& operand) {
    const bool same_place = operand.offset == region.offset && operand.index_stride == 0 &&
                            operand.strides == launch.output.strides;
    return operand.source == Source::kBuffer && operand.slot == region.slot && !same_place;
  });
}

class EmitPass {
 public:
  EmitPass(const Dag& dag, const std::vector<ir::Strides>& strides, const Fusion& fusion,
           Plan& plan)
      : dag_(dag), strides_(strides), placed_{dag, fusion}, plan_(plan) {}

  void Run() {
    placed_.views.resize(dag_.size());
    placed_.sources.resize(dag_.size());
    CountResults();
    plan_.steps.reserve(
        std::ranges::count(placed_.fusion.placements, true, &Fusion::Placement::stored));
    for (NodeId id = 0; id < dag_.size(); ++id) {
      const Node& node = dag_.nodes[id];
      const bool sees_through =
          node.primitive == Primitive::kReshape || node.primitive == Primitive::kBroadcast;
      placed_.sources[id] = sees_through ? placed_.sources[node.inputs[0]] : id;
      placed_.views[id] = Locate(id);
      if (placed_.fusion.placements[id].stored) AddStep(Fill(id));
    }
    plan_.buffers.resize(plan_.buffer_count);
    for (const Result& result : dag_.results) plan_.results.push_back(placed_.views[result.node]);
  }

 private:
  const View& ViewOf(NodeId id) const { return placed_.views[id]; }
  const ir::TensorType& TypeOf(NodeId id) const { return dag_.nodes[id].type; }

  // Up to the last that is needed, so that the plan depends on nothing inside a subgraph.
  void CountResults() {
    for (const Node& node : dag_.nodes) {
      if (node.primitive != Primitive::kResult) continue;
      int32_t& count = result_counts_[node.inputs.back()];
      count = std::max(count, node.slot + 1);
    }
  }

  View Locate(NodeId id) {
    const Node& node = dag_.nodes[id];
    View view = {.slot = node.slot};
    if (node.primitive == Primitive::kConstant) view.source = Source::kScalar;
    if (node.primitive == Primitive::kIota) view.source = Source::kPosition;
    if (IsView(node.primitive)) view = ViewOf(node.inputs[0]);
    if (node.primitive == Primitive::kSlice) view = Region(view, node, node.type.shape);
    if (node.primitive == Primitive::kResult) view.slot += ViewOf(node.inputs.back()).slot;
    if (placed_.fusion.placements[id].stored) {
      view.slot = plan_.buffer_count;
      plan_.buffer_count +=
          node.primitive == Primitive::kCall ? std::max(result_counts_[id], 1) : 1;
    }
    if (placed_.fusion.placements[id].stored || node.primitive == Primitive::kInput ||
        node.primitive == Primitive::kResult) {
      Note(view.slot, node.type, node.device);
    }
    view.strides = strides_[id];
    return view;
  }

  void Note(BufferId buffer, const ir::TensorType& type, graph::DeviceId device) {
    plan_.buffers.resize(plan_.buffer_count);
    plan_.buffers[buffer] = {type.bytes(), static_cast<int32_t>(SizeOf(type.dtype)), device};
  }

  // The part of `view` that a slice reads or an update writes. Their starts are their last inputs.
  View Region(View view, const Node& node, const ir::Shape& sizes) {
    const ir::Shape& whole = TypeOf(node.inputs[0]).shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const NodeId start = node.inputs[node.inputs.size() - sizes.size() + axis];
      const bool from_zero = sizes[axis] == whole[axis] && node.dims[axis] > 0;
      if (!from_zero)
        view.offset = Offset({view.offset, dag_.nodes[start].slot, view.strides[axis]});
      view.strides[axis] *= node.dims[axis];
    }
    return view;
  }

  // Equal rules get one number, so that equal views compare equal.
  int32_t Offset(const OffsetRule& rule) {
    const auto [entry, added] = offsets_.try_emplace(
        std::tuple(rule.parent, rule.scalar, rule.stride), plan_.offsets.size() + 1);
    if (added) plan_.offsets.push_back(rule);
    return entry->second;
  }

  KernelBuilder Builder(NodeId id, const ir::Shape& shape, int part = 0) {
    return {placed_, placed_.fusion.placements[id].group + part, shape, plan_.checks};
  }

  Step Fill(NodeId id) {
    const Node& node = dag_.nodes[id];
    Step step = {dag_.origins[id], node.device, ViewOf(id).slot, node.type};
    step.fallback = node.fallback;
    if (node.primitive == Primitive::kTransfer) {
      step.origin = ViewOf(node.inputs[0]);
    } else if (node.primitive == Primitive::kCall) {
      step.call = {node.slot, {}, result_counts_[id], static_cast<int32_t>(node.dims[0])};
      for (const NodeId input : node.inputs) step.call->arguments.push_back(ViewOf(input));
    } else if (node.primitive == Primitive::kConcat) {
      step.launches = Concat(id);
    } else if (IsFusedUpdate(node)) {
      step.launches.push_back(Update(id));
    } else if (IsScatterAdd(node)) {
      step.launches.push_back(ScatterAddLaunch(placed_, id));
    } else if (IsFusible(node.primitive)) {
      step.launches.push_back(Builder(id, node.type.shape).Store(id, ViewOf(id)));
    } else {
      step.launches.push_back(SpecialLaunch(placed_, id, plan_.checks));
    }
    if (IsUpdate(node.primitive)) step.base = BaseOf(id);
    return step;
  }

  std::vector<Launch> Concat(NodeId id) {
    const Node& node = dag_.nodes[id];
    const auto axis = static_cast<size_t>(node.dims[0]);
    std::vector<Launch> launches;
    View part = ViewOf(id);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ir::Shape& shape = TypeOf(node.inputs[i]).shape;
      launches.push_back(Builder(id, shape, i).Store(node.inputs[i], part));
      part.offset = Offset({part.offset, OffsetRule::kOne, shape[axis] * part.strides[axis]});
    }
    return launches;
  }

  Launch Update(NodeId id) {
    const Node& node = dag_.nodes[id];
    const NodeId value = node.inputs[1];
    const ir::TensorType& type = TypeOf(value);
    const auto region = [&](View view) {
      if (node.primitive == Primitive::kUpdate) return Region(view, node, type.shape);
      view.index_stride = std::exchange(view.strides[node.dims[0]], 0);
      return view;
    };
    const View output = region(ViewOf(id));
    if (node.primitive == Primitive::kScatter) {
      return Builder(id, type.shape).Scatter(value, node.inputs[2], output);
    }
    Launch launch = Builder(id, type.shape).Store(value, output);
    if (!ReadsWhatItWrites(launch, region(ViewOf(node.inputs[0])))) return launch;

    // As in x[1:] = x[:-1]. Staging the value costs its size; not writing in place would cost x's.
    const View staged = {.slot = plan_.buffer_count++, .strides = ir::DenseStrides(launch.shape)};
    Note(staged.slot, type, node.device);
    Launch write =
        CopyLaunch({type.dtype, launch.shape}, staged, std::exchange(launch.output, staged));
    AddStep({dag_.origins[id], node.device, staged.slot, type, {std::move(launch)}});
    return write;
  }

  Base BaseOf(NodeId id) const {
    const Node& node = dag_.nodes[id];
    // Both are gapless, with the same strides.
    View from = ViewOf(node.inputs[0]);
    View to = ViewOf(id);
    from.strides = to.strides = {1};
    Base base = {.view = ViewOf(node.inputs[0]), .restores = node.restores};
    const bool covered =
        node.primitive == Primitive::kUpdate && TypeOf(node.inputs[1]).size() == node.type.size();
    if (node.type.size() > 0 && !covered && node.primitive != Primitive::kOverwrite)
      base.copy = CopyLaunch({node.type.dtype, {node.type.size()}}, from, to);
    return base;
  }

  void AddStep(Step step) {
    if (step.base) step.reads.push_back(step.base->view.slot);
    if (step.origin) step.reads.push_back(step.origin->slot);
    if (step.call) {
      for (const View& argument : step.call->arguments) step.reads.push_back(argument.slot);
    }
    for (const Launch& launch : step.launches) {
      for (const View& operand : launch.operands) {
        if (operand.source == Source::kBuffer) step.reads.push_back(operand.slot);
        if (operand.source == Source::kErrorSlot) step.checks.push_back(operand.slot);
      }
    }
    std::ranges::sort(step.reads);
    step.reads.erase(std::unique(step.reads.begin(), step.reads.end()), step.reads.end());
    // A launch with nothing to write is dropped only now, since a failure among its reads counts.
    std::erase_if(step.launches, [&](const Launch& launch) {
      const ir::Shape rows(launch.shape.begin(), launch.shape.begin() + launch.row_rank);
      return step.type.size() == 0 || ir::ElementCount(rows) == 0;
    });
    plan_.steps.push_back(std::move(step));
  }

  const Dag& dag_;
  const std::vector<ir::Strides>& strides_;
  Placed placed_;
  Plan& plan_;
  absl::flat_hash_map<std::tuple<int32_t, int32_t, int64_t>, int32_t> offsets_;
  // By call.
  absl::flat_hash_map<NodeId, int32_t> result_counts_;
};

}  // namespace

void EmitSteps(const Dag& dag, const std::vector<ir::Strides>& strides, const Fusion& fusion,
               Plan& plan) {
  EmitPass(dag, strides, fusion, plan).Run();
}

}  // namespace tensord::plan
