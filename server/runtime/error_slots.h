#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "server/plan/plan.h"
#include "server/runtime/queues.h"

namespace tensord::runtime {

// Where a plan's index checks report: a buffer on each device that makes any, and its copy here.
// A slot stays set once its check fails, so one reading serves many runs of the plan.
class ErrorSlots {
 public:
  // Queues the writes that clear them. The plan is that of `graph`, and both must outlive this.
  ErrorSlots(const plan::Plan& plan, const graph::Graph& graph, Queues& queues);

  // For a step with checks that is about to run. Fails if there was no room for the slots.
  absl::StatusOr<Buffer*> Use(const plan::Step& step);

  // Queues reads of the slots that were used since the last call. False if there are none.
  bool Read();
  // After those reads: what a check found.
  absl::Status Verdict(int32_t slot) const;

  // For an owner that ends while the devices are still busy.
  void Retire();

 private:
  // Slots are numbered in the order of the steps.
  struct Range {
    int32_t first = std::numeric_limits<int32_t>::max();
    int32_t end = 0;
  };

  struct OnDevice {
    absl::StatusOr<std::shared_ptr<Buffer>> buffer;
    // The index that was out of range, or 0.
    std::vector<int64_t> offenders;
    Range unread;
  };

  graph::DeviceId SiteOf(const plan::Step& step) const {
    return step.on_host ? graph_.host() : step.device;
  }

  std::span<const plan::Check> checks_;
  const graph::Graph& graph_;
  Queues& queues_;
  std::map<graph::DeviceId, OnDevice> devices_;
};

}  // namespace tensord::runtime
