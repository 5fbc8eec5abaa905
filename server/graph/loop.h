// Loops, for formulas. A body builds one iteration, in a graph of its own: it must use only the
// values that it is given, and take its graph from them or from `Operands::graph`.
#pragma once

#include <chrono>
#include <optional>

#include "absl/functional/function_ref.h"
#include "server/graph/graph.h"

namespace tensord::graph {

struct LoopOperands {
  Graph& graph;
  Values state;
  // Outside, tensors with a row for each iteration. In a body, those rows.
  Values rows;
  Values constants;
};

struct LoopResults {
  // With the types and the devices that it had.
  Values state;
  // In a body, one iteration's. Outside, those stacked.
  Values rows;
  // Scalars for whoever watches the loop; in a body only.
  Values reported;
};

struct Course {
  int64_t count = 0;
  bool reverse = false;
  // A gradient keeps the state of about 2 * sqrt(count) iterations, in place of all.
  bool recompute = false;
  std::optional<std::chrono::duration<double>> timeout;
};

using LoopBody = absl::FunctionRef<LoopResults(const LoopOperands&)>;

LoopResults Sweep(const LoopOperands& operands, const Course& course, LoopBody build);

// The final state. There are no rows, and `condition` gives one boolean.
Values While(const LoopOperands& operands, absl::FunctionRef<Value(const LoopOperands&)> condition,
             LoopBody build, std::optional<std::chrono::duration<double>> timeout);

}  // namespace tensord::graph
