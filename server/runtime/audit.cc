#include "server/runtime/audit.h"

#include "server/graph/error.h"

namespace tensord::runtime {

Audit::~Audit() {
  for (Entry& entry : entries_) entry.slots.Retire();
}

ErrorSlots& Audit::SlotsFor(const plan::Plan& plan, const graph::Graph& graph) {
  ErrorSlots*& slots = by_plan_[{&plan, &graph}];
  if (slots == nullptr) {
    slots = &entries_.emplace_back(Entry{plan, graph, {plan, graph, queues_}}).slots;
  }
  return *slots;
}

void Audit::Request() {
  for (Entry& entry : entries_) reading_ = entry.slots.Read() || reading_;
}

Pause Audit::Settle() {
  Request();
  if (!reading_) return std::nullopt;
  if (Pause pause = queues_.Drain()) return pause;
  reading_ = false;
  status_.Update(FirstFailure());
  return std::nullopt;
}

absl::Status Audit::FirstFailure() const {
  for (const auto& [plan, graph, slots] : entries_) {
    for (int32_t slot = 0; slot < std::ssize(plan.checks); ++slot) {
      const absl::Status verdict = slots.Verdict(slot);
      if (!verdict.ok()) return graph::WithContext(verdict, graph[plan.checks[slot].node].op_name);
    }
  }
  return absl::OkStatus();
}

}  // namespace tensord::runtime
