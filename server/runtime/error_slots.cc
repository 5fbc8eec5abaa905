#include "server/runtime/error_slots.h"

#include <algorithm>
#include <utility>

#include "server/graph/error.h"

namespace tensord::runtime {

ErrorSlots::ErrorSlots(const plan::Plan& plan, const graph::Graph& graph, Queues& queues)
    : checks_(plan.checks), graph_(graph), queues_(queues) {
  if (checks_.empty()) return;
  for (const plan::Step& step : plan.steps) {
    if (step.checks.empty() || devices_.contains(step.device)) continue;
    OnDevice& slots = devices_[step.device];
    slots.offenders.resize(checks_.size());
    const auto zeros = std::as_bytes(std::span(slots.offenders));
    slots.buffer = queues[step.device].Allocate(std::ssize(zeros));
    if (slots.buffer.ok()) queues[step.device].Write({zeros, {memory(step.device)}});
  }
}

absl::Status ErrorSlots::Use(const plan::Step& step) {
  OnDevice& slots = devices_.at(step.device);
  if (!slots.buffer.ok()) return slots.buffer.status();
  const auto [first, last] = std::ranges::minmax(step.checks);
  slots.unread = {std::min(slots.unread.first, first), std::max(slots.unread.end, last + 1)};
  return absl::OkStatus();
}

kernels::Memory& ErrorSlots::memory(graph::DeviceId device) const {
  return (*devices_.at(device).buffer)->memory();
}

bool ErrorSlots::Read() {
  bool any = false;
  for (auto& [device, slots] : devices_) {
    const auto [first, end] = std::exchange(slots.unread, {});
    if (first >= end) continue;
    const auto unread = std::span(slots.offenders).subspan(first, end - first);
    queues_[device].Read(
        {std::as_writable_bytes(unread), {memory(device), first * int64_t{sizeof(int64_t)}}});
    any = true;
  }
  return any;
}

absl::Status ErrorSlots::Verdict(int32_t slot) const {
  for (const auto& [device, slots] : devices_) {
    int64_t index = slots.offenders[slot];
    if (index == 0) continue;
    const graph::Node& node = graph_[checks_[slot].node];
    if (node.complaint != nullptr) return node.complaint(node.parameters(), index);
    const auto side = static_cast<int64_t>(graph_.scalars()[checks_[slot].side]);
    if (checks_[slot].lowered && index < 0) index += side;
    return graph::MakeError(
        graph::ErrorKind::kIndex,
        fmt::format("index {} is out of range for an axis of {} elements", index, side));
  }
  return absl::OkStatus();
}

void ErrorSlots::Retire() {
  for (auto& [device, slots] : devices_) {
    if (slots.buffer.ok()) queues_.Retire(*std::move(slots.buffer));
  }
  devices_.clear();
}

}  // namespace tensord::runtime
