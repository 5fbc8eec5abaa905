#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "server/runtime/queue.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

// The compute streams of one of a session's streams, made when first needed.
class Lanes {
 public:
  Lanes(Machine& machine, const Tenant& tenant, std::shared_ptr<Account> account,
        std::optional<uint32_t> number)
      : machine_(machine), tenant_(tenant), account_(std::move(account)), number_(number) {}

  Lane& operator[](Engine& engine);
  Machine& machine() const { return machine_; }
  Account& account() const { return *account_; }
  const std::shared_ptr<Account>& owner() const { return account_; }

 private:
  Machine& machine_;
  const Tenant& tenant_;
  std::shared_ptr<Account> account_;
  std::optional<uint32_t> number_;
  std::list<Lane> lanes_;
};

// A queue for each device that the batch touches.
class Queues {
 public:
  // `earlier` are the ends of the session's earlier batches.
  Queues(Lanes& lanes, std::vector<kernels::Fence> earlier)
      : lanes_(lanes), earlier_(std::move(earlier)) {}

  Queue& operator[](graph::DeviceId device) { return Of(lanes_.machine()[device]); }
  absl::Status status() const;
  // As if a fence had failed.
  void Break(const absl::Status& cause) { broken_.Update(cause); }

  // A buffer for a device, on the host if it `starts_on_host` or the device is full. `contents`
  // must last until the writes are sent. With none, it is blank.
  absl::StatusOr<std::shared_ptr<Buffer>> NewBuffer(graph::DeviceId device, int64_t bytes,
                                                    std::span<const std::byte> contents,
                                                    bool starts_on_host);
  void Retire(std::shared_ptr<Buffer> buffer);
  // Ask only of a buffer that will be retired.
  bool IsSoleHolder(const std::shared_ptr<Buffer>& buffer);
  void SendWrites();
  // From wherever it lies. The bytes are there after the next Drain.
  void Read(const Buffer& buffer, int64_t first_byte, std::span<std::byte> to);
  // Queues the start of a copy into a block of the host or of `device`, and returns how many bytes
  // that is. Nothing may still be writing `from`. Between accelerators that do not reach each
  // other, one call reads a part into `relay`, which starts empty, and the next, after a Drain,
  // writes it.
  int64_t Transfer(const Buffer& from, int64_t from_byte, graph::DeviceId device,
                   const BlockPtr& to, int64_t to_byte, int64_t bytes,
                   std::vector<std::byte>& relay);

  // Before a step on the device: waits until it may be given more work.
  Pause Throttle(graph::DeviceId device);
  void EndStep(Clock::duration duration);
  void BookWork();

  int64_t legs() const;
  // Between a loop's iterations, with what `legs` gave before the last one. Ends legs so that they
  // repeat, and a GPU can replay them.
  void EndIteration(int64_t legs_before);
  // Before the host turns to other work: starts that of the accelerators, for which others may
  // wait.
  void StartAccelerators();
  // Starts all the work, and is finished when that is.
  Pause Drain();
  // The streams will get no further call but for new work.
  bool all_submitted() const;

  // Whether an allocation that failed so is worth trying again after FreeMemory.
  bool MayFindRoom(const absl::Status& failure) const;
  // Waits for all that would have let go of its memory by now, if the work had run one step at a
  // time.
  Pause FreeMemory();

 private:
  Queue& Of(Engine& engine);
  // The one that can read this block of the buffer.
  Queue& ReaderOf(const Buffer& buffer, const Block& block);
  // Null if the buffer's accelerator has had no work.
  Queue* Find(const Buffer& buffer);

  Lanes& lanes_;
  std::list<Queue> queues_;
  std::vector<kernels::Fence> earlier_;
  absl::Status broken_;
};

}  // namespace tensord::runtime
