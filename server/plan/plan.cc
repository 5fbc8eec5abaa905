#include "server/plan/plan.h"

#include "kernels/ir/key.h"
#include "server/graph/subgraph.h"
#include "server/plan/passes.h"
#include "server/plan/placement.h"

namespace tensord::plan {
namespace {

template <typename T>
int64_t Bytes(const std::vector<T>& items) {
  return static_cast<int64_t>(items.capacity() * sizeof(T));
}

int64_t Bytes(const Launch& launch) {
  // Strides may spill out of their views, as the shape may out of the launch.
  const int64_t dims = std::ssize(launch.shape) * (std::ssize(launch.operands) + 2);
  return Bytes(launch.kernel.program) + Bytes(launch.operands) + Bytes(launch.nodes) +
         Bytes(launch.operand_shapes) + 8 * dims;
}

}  // namespace

double Launch::work() const {
  double work = static_cast<double>(kernel.program.size() + 1);
  for (const int64_t side : shape) work *= static_cast<double>(std::max<int64_t>(side, 1));
  switch (kernel.skeleton) {
    case ir::Skeleton::kTopK:
    case ir::Skeleton::kSort:
    case ir::Skeleton::kArgSort:
      return 16 * work;
    case ir::Skeleton::kRoutine:
      return 256 * work * static_cast<double>(std::max<int64_t>(k, 1));
    default:
      return IsSpecial(kernel.skeleton) ? work * static_cast<double>(k) : work;
  }
}

int64_t SpanOf(const ir::Shape& shape, const ir::Strides& strides) {
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    span += (shape[axis] - 1) * std::abs(strides[axis]);
  }
  return span;
}

int64_t Plan::bytes() const {
  int64_t total = sizeof(Plan) + Bytes(steps) + Bytes(offsets) + Bytes(checks) + Bytes(results) +
                  Bytes(representatives) + Bytes(buffers);
  for (const Step& step : steps) {
    total += Bytes(step.launches) + 4 * Bytes(step.reads);
    for (const Launch& launch : step.launches) total += Bytes(launch);
    if (step.call) total += Bytes(step.call->arguments);
    if (const Launch* copy = step.base_copy()) total += Bytes(*copy);
  }
  return total;
}

std::vector<Result> ResultsOf(const graph::Subgraph& subgraph) {
  std::vector<Result> results;
  for (const auto& nodes : {subgraph.results, subgraph.reported}) {
    for (const NodeId node : nodes) results.push_back({node, Layout::kCompact});
  }
  // To copy a stack would read rows that were never written, and take quadratic time.
  auto result = results.begin();
  for (const graph::Subgraph::Parameter& parameter : subgraph.parameters) {
    if (parameter.next != graph::kNoNode) result++->in_place = parameter.is_stack;
  }
  return results;
}

Plan MakePlan(const graph::Graph& graph, std::span<const Result> results, bool optimize,
              const Circumstances& circumstances) {
  Plan plan;
  BufferId input_count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].primitive == graph::Primitive::kInput) ++input_count;
  }
  plan.buffer_count = input_count;
  Dag dag = Simplify(graph, results, optimize, plan.representatives);
  if (optimize) BringTogether(dag);
  std::vector<ir::Strides> strides = AssignLayouts(dag);
  Fusion fusion = Fuse(dag, strides, graph.settings.devices, optimize);
  if (optimize) RepeatCheapMaps(dag, strides, fusion, graph.settings.devices);
  EmitSteps(dag, strides, fusion, plan);
  PlaceSteps(graph, results, circumstances, plan);
  if (optimize) FindCompanions(plan);
  AssignBuffers(plan, results, input_count, optimize);
  Forecast(plan, input_count);
  return plan;
}

std::string PlanKey(std::string graph_structure, std::span<const Result> results, bool optimize,
                    const Circumstances& circumstances) {
  ir::KeyWriter key;
  key.Add(optimize);
  for (const Result& result : results)
    key.Add(result.node, result.layout, result.in_place, result.is_fetched);
  return std::move(graph_structure) + circumstances.Key() + std::move(key).Finish();
}

}  // namespace tensord::plan
