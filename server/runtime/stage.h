#pragma once

#include <functional>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "server/runtime/batch.h"
#include "server/runtime/executable.h"
#include "server/runtime/queues.h"

namespace tensord::runtime {

// How the sender of a batch follows it.
struct Audience {
  // Once this gives an error, every step fails with it.
  StopCheck interruption;
  // Likewise every loop.
  StopCheck loop_interruption;
  // May be empty.
  std::function<void(LoopProgress)> watch;
};

// What a batch's plan and those of its subgraphs run with.
struct Stage {
  Lanes& lanes;
  Queues queues;
  Audience audience;
  bool optimize;
  Task::Turn turn = Task::Turn::kFull;
  // A device may use their kernels until the queues are drained.
  // They are by subgraph, and then by the key of their circumstances.
  absl::flat_hash_map<const graph::Subgraph*,
                      absl::flat_hash_map<std::string, std::shared_ptr<const Executable>>>
      prepared;
};

}  // namespace tensord::runtime
