#include "server/runtime/error_slots.h"

#include <span>
#include <utility>

namespace tensord::runtime {

ErrorSlots::ErrorSlots(const plan::Plan& plan, Queues& queues) : queues_(queues) {
  if (plan.checks.empty()) return;
  for (const plan::Step& step : plan.steps) {
    if (step.checks.empty() || devices_.contains(step.device)) continue;
    OnDevice& slots = devices_[step.device];
    slots.offenders.resize(plan.checks.size());
    const auto zeros = std::as_bytes(std::span(slots.offenders));
    slots.buffer = queues[step.device].Allocate(std::ssize(zeros));
    if (slots.buffer.ok()) queues[step.device].Write({zeros, {memory(step.device)}});
  }
}

absl::Status ErrorSlots::Use(const plan::Step& step) {
  OnDevice& slots = devices_.at(step.device);
  if (slots.buffer.ok()) slots.end_unread = step.checks.back() + 1;
  return slots.buffer.status();
}

kernels::Memory& ErrorSlots::memory(graph::DeviceId device) const {
  return (*devices_.at(device).buffer)->memory();
}

bool ErrorSlots::Read() {
  bool any = false;
  for (auto& [device, slots] : devices_) {
    const int32_t first = std::exchange(slots.first_unread, slots.end_unread);
    if (first == slots.end_unread) continue;
    const auto unread = std::span(slots.offenders).subspan(first, slots.end_unread - first);
    queues_[device].Read(
        {std::as_writable_bytes(unread), {memory(device), first * int64_t{sizeof(int64_t)}}});
    any = true;
  }
  return any;
}

void ErrorSlots::Rewind() {
  for (auto& [device, slots] : devices_) slots.first_unread = slots.end_unread = 0;
}

void ErrorSlots::Retire() {
  for (auto& [device, slots] : devices_) {
    if (slots.buffer.ok()) queues_.Retire(*std::move(slots.buffer));
  }
  devices_.clear();
}

int64_t ErrorSlots::offender(graph::DeviceId device, int32_t slot) const {
  return devices_.at(device).offenders[slot];
}

}  // namespace tensord::runtime
