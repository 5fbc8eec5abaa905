// A graph that one node of another runs, once or in a loop. It is planned on its own, and sees
// nothing of the other but the node's inputs.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/graph/graph.h"

namespace tensord::graph {

struct Idiom;

struct Loop {
  int64_t count = 0;
  // Iterations are numbered from 0 whichever way they run.
  bool reverse = false;
  // A parameter that holds one boolean. The loop ends early when that is false.
  std::optional<size_t> condition;
  std::optional<std::chrono::duration<double>> timeout;
};

// Immutable. Its arguments and results are dense.
struct Subgraph {
  struct Parameter {
    NodeId node;
    // Its value in a loop's next iteration, if that is another.
    NodeId next = kNoNode;
    // It has no argument. It starts as fresh memory, and each iteration writes one row.
    bool is_stack = false;
  };

  Graph graph;
  std::string structure;
  // Roughly the memory that it takes, with the subgraphs below it.
  int64_t bytes = 0;
  // By slot.
  std::vector<Parameter> parameters;
  // Of a loop: the `next` of each parameter that has one.
  std::vector<NodeId> results;
  // The positions of the arguments whose memory a result may show.
  ir::Dims passed_on;
  std::optional<Loop> loop;
  // It is a loop, or has one at any depth.
  bool has_loop = false;
  // Of a loop whose iterations need not all be run.
  std::shared_ptr<const Idiom> idiom;
  // Scalars for whoever watches the loop.
  std::vector<NodeId> reported;
  // The slot of the scalar that holds the iteration's number.
  int32_t iteration = 0;
};

// A subgraph under construction.
class Body {
 public:
  explicit Body(Graph& outer);
  Body(const Body&) = delete;
  ~Body();

  Graph& graph() const { return subgraph_->graph; }
  // An int64 constant.
  Value iteration() const { return iteration_; }

  // A parameter with this value of the outer graph as its argument.
  Value Import(Value argument);
  Values Import(std::span<const Value> arguments);
  // A parameter with no argument yet.
  Value Declare(const ir::TensorType& type, DeviceId device, bool is_stack = false);
  // Gives a parameter its value for the next iteration.
  void Feed(Value parameter, Value next);
  // Adds a result that has this value of each of `count` iterations as a row.
  void Stack(Value row, int64_t count);
  // The iteration's row of x.
  Value RowOf(Value x) const;
  void Report(Value scalar);

  // Each of these ends the construction.
  std::shared_ptr<const Subgraph> Finish(std::span<const Value> results);
  std::shared_ptr<const Subgraph> Finish(const Loop& loop);
  // Finishes it, and calls it with what was imported.
  Values Repeat(const Loop& loop);

 private:
  Graph& outer_;
  const int64_t spent_before_;
  std::shared_ptr<Subgraph> subgraph_ = std::make_shared<Subgraph>();
  Value iteration_;
  Values arguments_;
};

// One argument for each parameter but the stacks.
Values Invoke(Graph& graph, std::shared_ptr<const Subgraph> subgraph,
              std::span<const Value> arguments);
Value ResultOf(Value call, int32_t index, const ir::TensorType& type, DeviceId device);

// Whether any node from `first` on runs a loop.
bool HasLoop(const Graph& graph, NodeId first = 0);
// By node: whether it is wanted, or one that is wanted depends on it.
std::vector<bool> NeededFor(const Graph& graph, std::span<const NodeId> wanted);
// Adds a node of `from`, whose inputs have been replaced by nodes of `graph`.
Value Transplant(Node node, const Graph& from, Graph& graph);

// Copies the `wanted` nodes of a subgraph, and all that they need, to another graph. `argument` is
// asked once for each parameter among those.
Values Inline(const Subgraph& subgraph, std::span<const NodeId> wanted, Graph& graph,
              absl::FunctionRef<Value(int32_t slot)> argument,
              std::optional<Value> iteration = std::nullopt);

}  // namespace tensord::graph
