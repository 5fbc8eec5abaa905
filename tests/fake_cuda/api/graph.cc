#include "tests/fake_cuda/api/graph.h"

#include <algorithm>
#include <span>

#include "tests/fake_cuda/api/call.h"
#include "tests/fake_cuda/api/module.h"
#include "tests/fake_cuda/api/stream.h"
#include "tests/fake_cuda/base/settings.h"

namespace fake_cuda {
namespace {

struct Draft {
  Graph graph;
  std::vector<CUgraphNode> handles;
};

struct Place {
  CUgraph graph;
  size_t position;
};

struct Executable {
  int id;
  int device;
  CUgraph origin;
  Graph graph;
  // It never overlaps with itself.
  Clock last_launch;
};

Registry<CUgraph, Draft> drafts("graph");
Registry<CUgraphNode, Place> places("node, or its graph,");
Registry<CUgraphExec, Executable> executables("executable graph");

CUgraphNode AddNode(CUgraph graph, Graph::Node node, const CUgraphNode* dependencies,
                    size_t count) {
  Draft& draft = drafts[graph];
  if (count > 0) Required(dependencies);
  for (CUgraphNode dependency : std::span(dependencies, count)) {
    const Place& place = places[dependency];
    Require(place.graph == graph, CUDA_ERROR_INVALID_VALUE, "a dependency is in another graph");
    Require(std::ranges::count(node.dependencies, place.position) == 0, CUDA_ERROR_INVALID_VALUE,
            "a dependency is named twice");
    node.dependencies.push_back(place.position);
  }
  draft.graph.nodes.push_back(std::move(node));
  return draft.handles.emplace_back(places.Add(Place{graph, draft.graph.nodes.size() - 1}));
}

Graph::Node& NodeToUpdate(CUgraphExec handle, CUgraphNode node) {
  Executable& executable = executables[handle];
  const Place& place = places[node];
  Require(place.graph == executable.origin && place.position < executable.graph.nodes.size(),
          CUDA_ERROR_INVALID_VALUE, "the node was not in the graph that was instantiated");
  Trace("graph_update", {{"device", executable.device}, {"stream", 0}, {"graph", executable.id}});
  return executable.graph.nodes[place.position];
}

bool SameTopology(const Graph& a, const Graph& b) {
  return std::ranges::equal(a.nodes, b.nodes, [](const Graph::Node& x, const Graph::Node& y) {
    if (x.dependencies != y.dependencies || x.device != y.device) return false;
    return x.child && y.child ? SameTopology(*x.child, *y.child) : x.child == y.child;
  });
}

// Returns the clock at which all of the graph has finished.
Clock Submit(const Graph& graph, const Clock& start, int stream) {
  std::vector<Clock> ends;
  Clock end = start;
  for (const Graph::Node& node : graph.nodes) {
    Clock clock = start;
    for (const size_t dependency : node.dependencies) clock.Add(ends[dependency]);
    if (node.child != nullptr) {
      clock = Submit(*node.child, clock, stream);
    } else {
      Timeline::Get().Submit(node.kernel, node.device, stream, clock);
    }
    end.Add(ends.emplace_back(std::move(clock)));
  }
  return end;
}

void TraceGraph(std::string_view call, const Executable& executable, int stream) {
  Trace(call, {{"device", executable.device},
               {"stream", stream},
               {"graph", executable.id},
               {"nodes", std::ssize(executable.graph.nodes)}});
}

}  // namespace

CUgraph Register(Graph graph) { return drafts.Add(Draft{std::move(graph)}); }

extern "C" {

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return Do(__func__, Needs::kContext, [&] {
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    Required(graph) = Register({});
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Do(__func__, Needs::kContext, [&] {
    const std::shared_ptr<Draft> draft = drafts.Remove(graph);
    for (CUgraphNode node : draft->handles) places.Remove(node);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Do(__func__, Needs::kContext, [&] {
    Required(node) = AddNode(graph, KernelNode(Required(parameters)), dependencies, count);
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  size_t count, CUgraph child) {
  return Do(__func__, Needs::kContext, [&] {
    Required(node) = AddNode(graph, {.child = std::make_shared<Graph>(drafts[child].graph)},
                             dependencies, count);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  return Call(__func__, Needs::kContext, [&] {
    static int count = 0;
    Require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "flags are not emulated");
    if (Injects("fail-instantiate")) return CUDA_ERROR_OUT_OF_MEMORY;
    Required(handle) =
        executables.Add(Executable{++count, CurrentDevice(), graph, drafts[graph].graph});
    TraceGraph("graph_instantiate", executables[*handle], /*stream=*/0);
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Do(__func__, Needs::kContext, [&] { executables.Remove(executable); });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode handle,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Call(__func__, Needs::kContext, [&] {
    Graph::Node& node = NodeToUpdate(executable, handle);
    const Graph::Node update = KernelNode(Required(parameters));
    Require(node.kernel != nullptr, CUDA_ERROR_INVALID_VALUE, "the node is not a kernel");
    Require(node.device == update.device, CUDA_ERROR_INVALID_VALUE,
            "a node's function cannot move to another context");
    if (Injects("fail-update")) return CUDA_ERROR_INVALID_VALUE;
    node.kernel = update.kernel;
    return CUDA_SUCCESS;
  });
}

// Another topology is an ordinary error: nobody can foresee what a library will put in a capture.
CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode handle,
                                            CUgraph child) {
  return Call(__func__, Needs::kContext, [&] {
    Graph::Node& node = NodeToUpdate(executable, handle);
    Require(node.child != nullptr, CUDA_ERROR_INVALID_VALUE, "the node is not a child graph");
    if (!SameTopology(*node.child, drafts[child].graph) || Injects("fail-update")) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    node.child = std::make_shared<Graph>(drafts[child].graph);
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return Call(__func__, Needs::kContext, [&] {
    const auto stream = Stream::FindUncaptured(stream_handle);
    Executable& executable = executables[handle];
    RequireCurrent(stream->device, "stream");
    RequireCurrent(executable.device, "graph");
    if (Injects("fail-launch")) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    stream->clock.Add(executable.last_launch);
    executable.last_launch = stream->clock = Submit(executable.graph, stream->clock, stream->id);
    TraceGraph("graph_launch", executable, stream->id);
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace fake_cuda
