// From a graph to a plan whose kernels are compiled.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/plan/plan.h"
#include "server/runtime/machine.h"
#include "server/runtime/strand.h"

namespace tensord::runtime {

// Says why a batch should stop, if it should.
using StopCheck = std::function<absl::Status()>;

struct Executable {
  struct Kernel {
    std::shared_ptr<const kernels::Schedule> schedule;
    // Done, though perhaps not successfully.
    std::shared_ptr<const Compilation> compilation;
  };
  using Kernels = absl::InlinedVector<Kernel, 1>;

  plan::Plan plan;
  // For each step: one for each launch, then one for the copy of its base.
  std::vector<Kernels> kernels;
  // What running it costs the calling thread, in elements times instructions. A call may cost
  // anything.
  double host_work = 0;
  int64_t loops_replaced = 0;
  // It has run to its end, and no device refused a launch.
  mutable std::atomic<bool> proven = false;
};

// Those of a step that its own device cannot take. They are compiled once their fences have passed.
Executable::Kernels KernelsForHost(Machine& machine, const plan::Step& step, Account& account);

// Finds an executable in the cache, or makes it. It asks for few kernels at a time, so that a batch
// with thousands of new ones neither holds up another's few nor outlasts its cancellation.
class Preparation {
 public:
  // `structure` is the graph's.
  Preparation(Machine& machine, const graph::Graph& graph, std::string structure,
              std::span<const plan::Result> results, bool optimize,
              const plan::Circumstances& circumstances, Account& account);

  // Once `interruption` gives an error, the kernels that remain fail with it.
  Pause Advance(Task::Turn turn, const StopCheck& interruption);
  // Once that has finished.
  const std::shared_ptr<const Executable>& executable() const { return executable_; }

 private:
  Executable::Kernel Request(Engine& engine, const plan::Launch& launch);
  void Publish();

  Machine& machine_;
  Account& account_;
  std::string key_;
  std::shared_ptr<const Executable> executable_;
  // The same, until it is complete.
  std::shared_ptr<Executable> draft_;
  size_t next_step_ = 0;
  // Each is asked for once, even if it fails.
  absl::flat_hash_map<std::pair<const Engine*, std::string>, std::shared_ptr<const Compilation>>
      requested_;
  std::vector<kernels::Fence> compiling_;
};

}  // namespace tensord::runtime
