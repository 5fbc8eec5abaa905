#include "server/runtime/circumstances.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace tensord::runtime {
namespace {

using plan::Presence;

// Past this many iterations, what they share costs nothing.
constexpr int64_t kMostIterations = 1 << 16;
// The guess for a loop that ends on a condition.
constexpr int64_t kUnknownIterations = 64;

static_assert(plan::kSmallBytes == kSmallCopyBytes);

// Rounded down, so that few plans serve as the host fills up.
std::optional<int64_t> HostRoomFor(const Machine& machine, const graph::Graph& graph) {
  constexpr int64_t kPlenty = 1 << 30;
  if (machine.costs().empty()) return std::nullopt;
  const int64_t room = machine[machine.host()].pool().free_bytes();
  for (graph::NodeId id = 0; room < kPlenty && id < graph.size(); ++id) {
    if (!machine.traits()[graph[id].device].is_automatic) continue;
    return std::bit_floor(static_cast<uint64_t>(room));
  }
  return std::nullopt;
}

}  // namespace

Presence PresenceOf(const Buffer& buffer) {
  const auto [on_host, on_accelerator] = buffer.whereabouts();
  if (!on_host || buffer.is_spilled()) return Presence::kOnGpu;
  if (!on_accelerator) return Presence::kOnHost;
  // Whether a large one still has its copy on the host must not call for another plan.
  return buffer.bytes() > plan::kSmallBytes ? Presence::kOnGpu : Presence::kOnBoth;
}

plan::Circumstances CircumstancesOf(const Machine& machine, const Lowering& lowering) {
  plan::Circumstances circumstances = {.costs = machine.costs(),
                                       .host_room = HostRoomFor(machine, lowering.graph)};
  circumstances.inputs.resize(lowering.inputs.size());
  for (size_t slot = 0; slot < lowering.inputs.size(); ++slot) {
    const auto& [handle, node, source] = lowering.inputs[slot];
    if (!machine.traits()[lowering.graph[node].device].is_automatic) continue;
    const auto* resident = std::get_if<Storage>(&source);
    circumstances.inputs[slot] =
        resident != nullptr ? PresenceOf(*resident->buffer) : Presence::kArriving;
  }
  return circumstances;
}

plan::Circumstances CircumstancesOf(const Machine& machine, const graph::Subgraph& subgraph,
                                    std::span<const Presence> arguments, int64_t repeats) {
  plan::Circumstances circumstances = {.costs = machine.costs(),
                                       .host_room = HostRoomFor(machine, subgraph.graph)};
  circumstances.inputs.reserve(subgraph.parameters.size());
  bool is_automatic = false;
  auto argument = arguments.begin();
  for (const auto& [node, next, is_stack] : subgraph.parameters) {
    // A stack is made on the side that the plan takes.
    const Presence presence = is_stack ? Presence::kOnBoth : *argument++;
    const bool matters = machine.traits()[subgraph.graph[node].device].is_automatic;
    circumstances.inputs.push_back(matters ? presence : Presence{});
    is_automatic = is_automatic || matters;
  }
  if (!is_automatic) return circumstances;
  const graph::Loop loop = subgraph.loop.value_or(graph::Loop{1});
  const int64_t count =
      std::clamp<int64_t>(loop.count, 1, loop.condition ? kUnknownIterations : kMostIterations);
  // Rounded up, so that loops of many lengths share a plan.
  circumstances.iterations = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::min(count * repeats, kMostIterations))));
  circumstances.waits = loop.condition.has_value();
  return circumstances;
}

}  // namespace tensord::runtime
