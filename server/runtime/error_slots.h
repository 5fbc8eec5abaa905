#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "server/plan/plan.h"
#include "server/runtime/queue.h"

namespace tensord::runtime {

// Where a plan's index checks report: a buffer on each device that makes any, and its copy here.
class ErrorSlots {
 public:
  // Queues the writes that clear them.
  ErrorSlots(const plan::Plan& plan, Queues& queues);

  // For a step with checks that is about to run. Fails if there was no room for the slots.
  absl::Status Use(const plan::Step& step);
  kernels::Memory& memory(graph::DeviceId device) const;

  // Queues reads of the slots that were used since the last call. False if there are none.
  bool Read();
  // After those reads: the index that was out of range, or 0.
  int64_t offender(graph::DeviceId device, int32_t slot) const;

  // For another run of the plan. The slots stay as they are, so one reading serves many runs.
  void Rewind();
  // For an owner that ends while the devices are still busy.
  void Retire();

 private:
  struct OnDevice {
    absl::StatusOr<std::shared_ptr<Buffer>> buffer;
    std::vector<int64_t> offenders;
    // Slots are numbered in the order of the steps.
    int32_t first_unread = 0;
    int32_t end_unread = 0;
  };

  Queues& queues_;
  std::map<graph::DeviceId, OnDevice> devices_;
};

}  // namespace tensord::runtime
