#include "kernels/cuda/replay.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <vector>

#include "kernels/ir/key.h"

namespace tensord::kernels::cuda {
namespace {

// Launching fewer one by one is as quick.
constexpr size_t kFewestCommands = 4;
// The cache could not keep the graphs of many more.
constexpr size_t kMostCommands = 4096;
// A loop's result is often its next input, so its buffers take turns, and with them most addresses.
// A graph for each turn saves updating most nodes every time.
constexpr size_t kMostGraphsPerSequence = 3;
// A library call must be recorded anew to be updated.
constexpr double kKernelUpdateCost = 0.5;
constexpr double kGemmUpdateCost = 4;
// Another thread that unloads a module can spoil a recording.
constexpr int kMostFailures = 3;
constexpr int64_t kBytesPerNode = 4 << 10;
constexpr int64_t kSeenBytes = 4 << 20;
constexpr int64_t kRepeatedBytes = 256 << 20;

// `parameter` must outlive the result.
CUDA_KERNEL_NODE_PARAMS NodeOf(const Command& command, void*& parameter) {
  parameter = const_cast<uint64_t*>(command.words.data());
  const auto [grid, block] = std::pair(command.grid, command.block);
  return {command.function,     grid[0],   grid[1], grid[2], block[0], block[1], block[2],
          command.shared_bytes, &parameter};
}

// A library call can be had as a graph only by recording it.
absl::Status Capture(const Command& command, CUstream stream, Owned<CUgraph>& graph) {
  TENSORD_TRY(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  absl::Status status = command.Issue(stream);
  status.Update(driver().cuStreamEndCapture(stream, graph.out()));
  return status;
}

}  // namespace

// A chain of one node for each command.
class Replayer::Graph {
 public:
  absl::Status Build(std::span<const Command> commands, CUstream stream) {
    const Driver& cu = driver();
    TENSORD_TRY(cu.cuGraphCreate(graph_.out(), 0));
    nodes_.resize(commands.size());
    for (size_t i = 0; i < commands.size(); ++i) {
      const CUgraphNode* before = i > 0 ? &nodes_[i - 1] : nullptr;
      if (commands[i].gemm != nullptr) {
        Owned<CUgraph> child(cu.cuGraphDestroy);
        TENSORD_TRY(Capture(commands[i], stream, child));
        TENSORD_TRY(cu.cuGraphAddChildGraphNode(&nodes_[i], *graph_, before, i > 0, *child));
      } else {
        void* parameter = nullptr;
        const CUDA_KERNEL_NODE_PARAMS node = NodeOf(commands[i], parameter);
        TENSORD_TRY(cu.cuGraphAddKernelNode(&nodes_[i], *graph_, before, i > 0, &node));
      }
    }
    commands_.assign(commands.begin(), commands.end());
    return cu.cuGraphInstantiateWithFlags(executable_.out(), *graph_, 0);
  }

  // Of Update, counted in plain launches.
  double UpdateCost(std::span<const Command> commands) const {
    double cost = 0;
    for (size_t i = 0; i < commands.size(); ++i) {
      if (commands[i] != commands_[i])
        cost += commands[i].gemm ? kGemmUpdateCost : kKernelUpdateCost;
    }
    return cost;
  }

  // A launch that is still running keeps the arguments that it had.
  absl::Status Update(std::span<const Command> commands, CUstream stream) {
    const Driver& cu = driver();
    for (size_t i = 0; i < commands.size(); ++i) {
      if (commands[i] == commands_[i]) continue;
      if (commands[i].gemm != nullptr) {
        Owned<CUgraph> child(cu.cuGraphDestroy);
        TENSORD_TRY(Capture(commands[i], stream, child));
        TENSORD_TRY(cu.cuGraphExecChildGraphNodeSetParams(*executable_, nodes_[i], *child));
      } else {
        void* parameter = nullptr;
        const CUDA_KERNEL_NODE_PARAMS node = NodeOf(commands[i], parameter);
        TENSORD_TRY(cu.cuGraphExecKernelNodeSetParams(*executable_, nodes_[i], &node));
      }
      commands_[i] = commands[i];
    }
    return absl::OkStatus();
  }

  absl::Status Launch(CUstream stream) const {
    return driver().cuGraphLaunch(*executable_, stream);
  }

 private:
  Owned<CUgraph> graph_{driver().cuGraphDestroy};
  Owned<CUgraphExec> executable_{driver().cuGraphExecDestroy};
  std::vector<CUgraphNode> nodes_;
  // What the nodes hold now. What these point to may be gone, so they are only compared.
  std::vector<Command> commands_;
};

// Only its own stream touches it.
struct Replayer::Sequence {
  std::list<Graph> graphs;
  int failures = 0;
  // Of the last run, if no graph was near enough to it.
  std::vector<Command> stray;
};

Replayer::Replayer() : seen_(kSeenBytes), repeated_(kRepeatedBytes) {}
Replayer::~Replayer() = default;

absl::Status Replayer::Run(std::span<const Command> commands, CUstream stream,
                           uint64_t stream_identity) {
  std::shared_ptr<Sequence> sequence;
  if (commands.size() >= kFewestCommands && commands.size() <= kMostCommands) {
    ir::KeyWriter writer;
    writer.Add(stream_identity);
    for (const Command& command : commands) writer.Add(command.identity);
    std::string key = std::move(writer).Finish();
    sequence = repeated_.Find(key);
    if (sequence == nullptr && seen_.Find(key) == nullptr) {
      seen_.Insert(std::move(key), std::make_shared<Mark>(), 0);
    } else if (sequence == nullptr) {
      sequence = std::make_shared<Sequence>();
      repeated_.Insert(std::move(key), sequence,
                       std::ssize(commands) * kBytesPerNode * int64_t{kMostGraphsPerSequence});
    }
  }

  if (sequence != nullptr && sequence->failures < kMostFailures) {
    const absl::StatusOr<Graph*> graph = Prepare(*sequence, commands, stream);
    if (graph.ok() && *graph != nullptr) {
      ++replays_;
      return (*graph)->Launch(stream);
    }
    if (!graph.ok()) *sequence = {.failures = sequence->failures + 1};
    if (sequence->failures == kMostFailures) {
      spdlog::warn("{} kernels will be launched one by one, not as a graph: {}", commands.size(),
                   std::string(graph.status().message()));
    }
  }
  for (const Command& command : commands) TENSORD_TRY(command.Issue(stream));
  return absl::OkStatus();
}

absl::StatusOr<Replayer::Graph*> Replayer::Prepare(Sequence& sequence,
                                                   std::span<const Command> commands,
                                                   CUstream stream) {
  const auto launches = static_cast<double>(commands.size());
  Graph* nearest = nullptr;
  double least = INFINITY;
  for (Graph& graph : sequence.graphs) {
    const double cost = graph.UpdateCost(commands);
    if (cost < least) std::tie(nearest, least) = std::pair(&graph, cost);
  }
  if (least > launches / 4 && sequence.graphs.size() < kMostGraphsPerSequence) {
    ++builds_;
    TENSORD_TRY(sequence.graphs.emplace_back().Build(commands, stream));
    return &sequence.graphs.back();
  }
  // Such an update pays only if the same products come again.
  const auto same_products = [](const Command& a, const Command& b) { return !a.gemm || a == b; };
  if (least > launches && !std::ranges::equal(commands, sequence.stray, same_products)) {
    sequence.stray.assign(commands.begin(), commands.end());
    return nullptr;
  }
  sequence.stray.clear();
  TENSORD_TRY(nearest->Update(commands, stream));
  return nearest;
}

}  // namespace tensord::kernels::cuda
