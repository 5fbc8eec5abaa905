#include "server/runtime/error_slots.h"

#include <algorithm>
#include <utility>

#include "server/graph/error.h"

namespace tensord::runtime {

ErrorSlots::ErrorSlots(const plan::Plan& plan, const graph::Graph& graph, Queues& queues)
    : checks_(plan.checks), graph_(graph), queues_(queues) {
  if (checks_.empty()) return;
  for (const plan::Step& step : plan.steps) {
    if (step.checks.empty() || devices_.contains(SiteOf(step))) continue;
    OnDevice& slots = devices_[SiteOf(step)];
    slots.offenders.resize(checks_.size());
    const auto zeros = std::as_bytes(std::span(slots.offenders));
    slots.buffer = queues.NewBuffer(SiteOf(step), std::ssize(zeros), zeros, false);
  }
}

absl::StatusOr<Buffer*> ErrorSlots::Use(const plan::Step& step) {
  OnDevice& slots = devices_.at(SiteOf(step));
  if (!slots.buffer.ok()) return slots.buffer.status();
  const auto [first, last] = std::ranges::minmax(step.checks);
  slots.unread = {std::min(slots.unread.first, first), std::max(slots.unread.end, last + 1)};
  return slots.buffer->get();
}

bool ErrorSlots::Read() {
  bool any = false;
  for (auto& [device, slots] : devices_) {
    const auto [first, end] = std::exchange(slots.unread, {});
    if (first >= end) continue;
    const auto unread = std::span(slots.offenders).subspan(first, end - first);
    queues_.Read(**slots.buffer, first * int64_t{sizeof(int64_t)}, std::as_writable_bytes(unread));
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
  // The zeros may still be waiting to go.
  queues_.SendWrites();
  for (auto& [device, slots] : devices_) {
    if (slots.buffer.ok()) queues_.Retire(*std::move(slots.buffer));
  }
  devices_.clear();
}

}  // namespace tensord::runtime
