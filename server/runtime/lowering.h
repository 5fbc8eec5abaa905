// From a batch of ops on handles to a graph of primitives. Reads the session, changes nothing.
//
// A batch is lowered whole, unless a shape depends on data. Then a segment ends at the op that
// needs the size, and the next one starts with that op again. So it does at a call that may be
// merged with other clients'.
#pragma once

#include <cstddef>
#include <optional>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/graph/graph.h"
#include "server/ops/registry.h"
#include "server/plan/plan.h"
#include "server/runtime/batch.h"
#include "server/runtime/handles.h"
#include "server/runtime/machine.h"

namespace tensord::runtime {

// What a handle means within the batch.
using Binding = std::variant<graph::NodeId, CausePtr>;

struct Lowering {
  // One of the graph's inputs: a resident tensor, or one that came in the batch.
  struct Input {
    // As the client knows it.
    Handle handle;
    graph::NodeId node;
    std::variant<Storage, const Batch::Input*> source;
  };

  struct Op {
    // Its nodes end here.
    graph::NodeId end = 0;
    // None if it failed already, or waits.
    absl::InlinedVector<graph::NodeId, 2> results;
    // Set if it failed already.
    CausePtr cause;
  };

  // A value that is wanted once the segment has run.
  struct Stored {
    Binding binding;
    // Its place in `results`, unless it failed.
    size_t result = 0;
  };

  // A handle that the segment defines, and that outlasts it.
  struct Kept {
    // In the scope.
    size_t name;
    Stored value;
  };

  struct Output {
    Batch::Want want;
    Stored value;
  };

  struct Mergeable {
    std::shared_ptr<const ops::Program> program;
    graph::DeviceId device = 0;
    int64_t entries = 0;
  };

  bool is_last() const { return barrier.empty(); }
  // The position in the batch of the op that made a node, if one did.
  std::optional<int> OpOf(graph::NodeId node) const;

  graph::Graph graph;
  std::vector<Input> inputs;
  int first_op = 0;
  std::vector<Op> ops;
  // One for each input of the batch, in its first segment.
  std::vector<Binding> inline_inputs;
  std::vector<Kept> kept;
  // In the last segment.
  std::vector<Output> outputs;
  // In any other: the size that its last op waits for, and then what that op carries.
  // Or the operands of this call.
  std::vector<Stored> barrier;
  std::optional<Mergeable> mergeable;
  // Likewise: the names that it reads for the last time.
  std::vector<size_t> spent;
  std::vector<plan::Result> results;
};

// What one segment of a batch leaves to the next, besides the scope's cells.
struct Carryover {
  bool resumes() const { return !measured.empty(); }

  int next_op = 0;
  // What that op waited for, as Lowering::barrier lists it, and the number in the first.
  std::vector<Entry> measured;
  int64_t size = 0;
  // Set if that op is a call that has been in line.
  std::optional<Portion> portion;
  bool may_merge = false;

  // By name, and kept so that a segment costs only as much as it has ops.
  std::vector<Binding> bindings;
  std::vector<int> last_reads;
};

// Where and how a batch's ops may run.
struct Setting {
  Machine& machine;
  // For what names no device and reads no tensor.
  graph::DeviceId home;
  bool tf32 = false;
};

// The next segment. The batch has been renamed to `scope`, whose imports are filled, and must
// outlive the result. With a `doom`, or past the limit on primitives, every remaining op fails.
Lowering Lower(const Batch& batch, const Scope& scope, const Setting& setting, Carryover& carryover,
               const absl::Status& doom = absl::OkStatus());

}  // namespace tensord::runtime
