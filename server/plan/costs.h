// What a step would take on a GPU and on its host. The model is coarse: it has to be right only
// where the two differ by much.
#pragma once

#include <span>

#include "server/plan/plan.h"

namespace tensord::plan {

// Times are in seconds, and rates are for each second.
struct Speed {
  // Of one kernel among many.
  double launch;
  // Bytes read or written.
  double memory;
  // Simple instructions, on one element each.
  double arithmetic;
  // Floating multiply-adds, in a matrix product or the like.
  double products;
};

// The defaults are typical of a server.
struct Costs {
  Speed cpu = {0.5e-6, 20e9, 10e9, 40e9};
  Speed gpu = {3e-6, 1e12, 10e12, 10e12};
  // For the host to start an idle GPU and to learn that it has finished.
  double gpu_wait = 20e-6;
  // Of one copy, and its bytes.
  double bus_latency = 5e-6;
  double bus_bandwidth = 20e9;
};

// In seconds, with its operands in place.
struct Estimate {
  double cpu = 0;
  double gpu = 0;
};

// An update is taken to write in place.
Estimate EstimateOf(const Step& step, std::span<const BufferUse> buffers, const Costs& costs);

}  // namespace tensord::plan
