#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/runtime/queues.h"

namespace tensord::runtime {

// Gets a step all its memory on one device, or none: its operands, moved there if need be, and
// fresh blocks.
class Provision {
 public:
  struct Fresh {
    int64_t bytes() const { return charge.bytes(); }

    Charge charge;
    BlockPtr block;
  };

  Provision(Machine& machine, Queues& queues, const Outlook& outlook)
      : machine_(machine), queues_(queues), outlook_(outlook) {}

  // Starts afresh; `needs` and `fresh` are to be filled in. One that is `urgent` needs no room, and
  // does not wait in line.
  void Open(Queue& queue, bool urgent);
  // Adds to `fresh`, unless the tenant's quota has no room.
  absl::Status AddFresh(int64_t bytes);
  // Lets go of all. The queue may have used the fresh blocks.
  void Close();

  // Once it gives no pause, see `status`. If that is good, the loads have started.
  Pause Reserve();
  // The same, but only if there is room already. It takes no excerpts.
  bool TryToReserve();
  // After those, likewise. The launch must follow at once.
  Pause Enter();
  // After the launch, queues the copy of an excerpt that it wrote to the host. If there is one, the
  // queues must be drained before Close.
  bool WriteBack();

  const absl::Status& status() const { return status_; }
  // It failed because not even an empty accelerator would do.
  bool is_too_large() const { return too_large_; }
  // It had to make room, or to load what had been spilled.
  bool was_pressed() const { return pressed_; }

  std::vector<Need> needs;
  std::vector<Fresh> fresh;

 private:
  Pause ReserveOnHost();
  Pause ReserveOnAccelerator();
  absl::StatusOr<Replica> Fetch(Buffer& buffer);
  Pause FetchSources();
  Pause MakeRoom();
  bool Take();
  Pause EnterHost();
  Pause EnterAccelerator();
  Pause GiveUp(absl::Status status);
  Pause Wait(const kernels::Fence& fence);
  void Release();

  Machine& machine_;
  Queues& queues_;
  const Outlook& outlook_;

  Queue* queue_ = nullptr;
  // Null on the host.
  Residency* residency_ = nullptr;
  bool urgent_ = false;
  bool reserved_ = false;
  bool too_large_ = false;
  bool pressed_ = false;
  bool reloaded_ = false;
  std::optional<Residency::Turn> turn_;
  // Why the device gave no memory although the limit allowed it, and how much of the limit it
  // lacks.
  absl::Status refusal_;
  int64_t missing_bytes_ = 0;
  absl::Status status_;
};

}  // namespace tensord::runtime
