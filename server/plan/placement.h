// Decides whether the GPU or the host runs a step, where its device is automatic or has a gap.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"
#include "server/graph/graph.h"
#include "server/plan/costs.h"
#include "server/plan/plan.h"

namespace tensord::plan {

// Tensors of up to this size cross the bus together, for one latency.
inline constexpr int64_t kSmallBytes = 64 << 10;

// Where an input has valid copies when a run starts.
enum class Presence : uint8_t {
  kOnGpu,  // Or it was spilled from there.
  kOnBoth,
  // From an earlier run or an upload. Later runs are likely to read it, or the state that replaces
  // it, so they share the cost of moving it.
  kOnHost,
  kArriving,  // On the host too, but it comes with the batch.
};

// What placement depends on, besides the graph.
struct Circumstances {
  // By accelerator. They never change, so they are no part of a plan's key.
  std::span<const Costs> costs;
  // By slot. Only those on an automatic device are looked at.
  absl::InlinedVector<Presence, 16> inputs;
  // About how many times in a row the plan runs, each time on the results of the last.
  int64_t iterations = 1;
  // The host looks at a result between each two of those.
  bool waits = false;
  // The bytes that the host has free, if those are few.
  std::optional<int64_t> host_room;

  std::string Key() const;
};

// Sets the steps' `gap`, `on_host` and `choice`. It then moves the host's steps ahead of the GPU's
// where it can, so that what they make for the GPU crosses in one copy.
void PlaceSteps(const graph::Graph& graph, std::span<const Result> results,
                const Circumstances& circumstances, Plan& plan);

}  // namespace tensord::plan
