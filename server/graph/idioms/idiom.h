// What the body of a loop does, if it does it to single elements. Many iterations of such a loop
// can be done at once: its counters have a closed form, and the rest becomes work on vectors.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/graph/subgraph.h"

namespace tensord::graph {

// Every NodeId is of the loop's graph, and has been traced back through views and copies.
struct Idiom {
  enum class Role : uint8_t {
    kUnused,
    kFixed,    // The same in every iteration, and of any shape.
    kCounter,  // An integer that is a polynomial in the iteration, modulo its dtype's range.
    kTest,     // A boolean that only compares counters of degree 1 or less.
    kElement,  // Any other single number.
    kArray,    // One that the loop writes to.
  };

  struct Term {
    Role role = Role::kUnused;
    // Of a counter.
    int degree = 0;
    // The host works it out, as a counter or a test that decides what the loop does.
    bool followed = false;
    // A bit for each of the `variables` that it is computed from, other than arrays.
    uint32_t reads = 0;
    absl::InlinedVector<NodeId, 3> inputs;
  };

  // How an iteration changes a part of the state.
  enum class Change : uint8_t {
    kCount,     // Adds counters to it.
    kSum,       // Adds any integers.
    kLeast,     // Of booleans, `and`.
    kGreatest,  // Of booleans, `or`.
    kAssign,    // Whatever it was.
    kStore,     // `next` has the inputs (array, value, position).
  };

  struct Variable {
    NodeId node;
    NodeId next;
    Change change = Change::kAssign;
  };

  // Reads the row-major element offset + stride * position.
  struct Load {
    NodeId node;
    // Fixed, or a variable's `node` or `next`.
    NodeId array;
    NodeId position;
    int64_t offset = 0;
    int64_t stride = 1;
  };

  // These are null for a node that is none.
  const Variable* VariableAt(NodeId node) const;
  const Load* LoadAt(NodeId node) const;
  // Whether the host knows its value in every iteration.
  bool IsKnown(NodeId node) const { return terms[node].followed; }

  // By node.
  std::vector<Term> terms;
  // In the order of the parameters.
  std::vector<Variable> variables;
  std::vector<Load> loads;
  // Whether another iteration follows this one; kNoNode if the loop only counts.
  NodeId condition = kNoNode;
  // The terms hold only for an iteration that another follows.
  bool last_differs = false;
  DeviceId device = 0;
  // It takes the loop's parameters, and first gives the scalars that the host starts from.
  std::shared_ptr<const Subgraph> probe;
  // Which those are.
  std::vector<NodeId> probed;
};

// Null if the loop has to run every iteration.
std::shared_ptr<const Idiom> FindIdiom(const Subgraph& loop);

// What replaces a loop that has an idiom, such as "a search and a copy".
std::string DescribeIdiom(const Subgraph& loop);

}  // namespace tensord::graph
