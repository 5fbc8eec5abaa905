// What the planner is told of a run, to place its steps.
#pragma once

#include <span>

#include "server/graph/subgraph.h"
#include "server/plan/placement.h"
#include "server/runtime/lowering.h"

namespace tensord::runtime {

plan::Circumstances CircumstancesOf(const Machine& machine, const Lowering& lowering);

// `arguments` has none for a stack. `repeats` is how often the loops around the call make it.
plan::Circumstances CircumstancesOf(const Machine& machine, const graph::Subgraph& subgraph,
                                    std::span<const plan::Presence> arguments, int64_t repeats);

plan::Presence PresenceOf(const Buffer& buffer);

}  // namespace tensord::runtime
