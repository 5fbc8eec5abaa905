// One batch's work on the devices. An accelerator runs behind the host, so a buffer that the host
// is done with may still be in use: the same stream may have it again at once, and others only
// after a fence.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/runtime/machine.h"
#include "server/runtime/strand.h"

namespace tensord::runtime {

// Up to this, a copy may wait behind kernels.
inline constexpr int64_t kSmallCopyBytes = 64 << 10;

// A compute stream of one device, and who pays for the work on it.
struct Lane {
  Engine& engine;
  std::unique_ptr<kernels::Stream> stream;
  const std::shared_ptr<Account> account;
};

// The work on one device. It must be drained before it is destroyed.
class Queue {
 public:
  explicit Queue(Lane& lane);
  Queue(const Queue&) = delete;
  ~Queue();

  Lane& lane() const { return lane_; }
  // The first failure of a copy or a fence. After one, no buffer that was written can be trusted.
  const absl::Status& status() const { return status_; }

  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes);
  // Lets go of a buffer, once the work so far is done.
  void Retire(std::shared_ptr<Buffer> buffer);
  // Whether nobody else can read it. Ask only of a buffer that will be retired.
  bool IsSoleHolder(const std::shared_ptr<Buffer>& buffer);
  // Whether draining might free memory.
  bool holds_buffers() const;

  // Pieces are gathered, so that they cross the bus together: writes until SendWrites, and reads
  // until the next Submit.
  void Write(const kernels::Outbound& piece) { writes_.push_back(piece); }
  void SendWrites();
  void Read(const kernels::Inbound& piece) { reads_.push_back(piece); }
  void Copy(kernels::MemoryRange from, kernels::MemoryRange to, int64_t bytes);
  // Several run as one.
  absl::Status Launch(const kernels::Program& program,
                      std::span<const kernels::LaunchArgs> launches, double work);

  // Keeps the host at most two legs ahead. That bounds the memory that retired buffers hold and the
  // work that cannot be cancelled, and a driver's queue never fills and blocks a worker.
  Pause Throttle();
  void Submit();
  // For an accelerator, and only if the leg has at least so many launches.
  void EndLeg(int launches);
  // How many it has submitted to an accelerator.
  int64_t legs() const { return legs_; }
  // Call Submit again after each pause: it may have held reads back.
  Pause AwaitAll();
  bool all_submitted() const { return !unsubmitted_ && reads_.empty(); }

 private:
  // Work that was submitted together.
  struct Leg {
    std::shared_ptr<Buffer> TakeSpare(int64_t bytes);

    kernels::Fence fence;
    absl::flat_hash_map<int64_t, std::vector<std::shared_ptr<Buffer>>> spares;
    int64_t spare_bytes = 0;
    // The same at the last launch: those that its step had no use for.
    int64_t idle_bytes = 0;
    int launches = 0;
    double work = 0;
  };

  bool LegIsFull() const;
  void Collect();

  Lane& lane_;
  const bool runs_behind_;
  absl::Status status_;
  absl::InlinedVector<kernels::Outbound, 2> writes_;
  absl::InlinedVector<kernels::Inbound, 2> reads_;
  bool unsubmitted_ = false;
  Leg leg_;
  int64_t legs_ = 0;
  // Oldest first.
  std::vector<Leg> submitted_;
  // Retired buffers that others hold too. While we do, nobody overwrites them.
  absl::flat_hash_set<std::shared_ptr<Buffer>> shared_;
};

// The compute streams of one of a session's streams, made when first needed.
class Lanes {
 public:
  Lanes(Machine& machine, std::shared_ptr<Account> account)
      : machine_(machine), account_(std::move(account)) {}

  Lane& operator[](graph::DeviceId device);
  Machine& machine() const { return machine_; }
  Account& account() const { return *account_; }

 private:
  Machine& machine_;
  std::shared_ptr<Account> account_;
  std::list<Lane> lanes_;
};

// A queue for each device that the batch touches.
class Queues {
 public:
  // `earlier` are the ends of the session's earlier batches.
  Queues(Lanes& lanes, std::vector<kernels::Fence> earlier)
      : lanes_(lanes), earlier_(std::move(earlier)) {}

  Queue& operator[](graph::DeviceId device);
  absl::Status status() const;
  // As if a fence had failed.
  void Break(const absl::Status& cause) { broken_.Update(cause); }

  void Retire(std::shared_ptr<Buffer> buffer);
  void SendWrites();
  // Queues the start of a copy between devices, and returns how many bytes that is. Nothing may
  // still be writing `from`.
  int64_t Transfer(const Buffer& from, int64_t from_byte, const Buffer& to, int64_t to_byte,
                   int64_t bytes);
  int64_t legs() const;
  // Between a loop's iterations, with what `legs` gave before the last one. Ends legs so that they
  // repeat, and a GPU can replay them.
  void EndIteration(int64_t legs_before);
  // Starts all the work, and is finished when that is.
  Pause Drain();
  // The streams will get no further call but for new work.
  bool all_submitted() const;

  // Whether an allocation that failed so is worth trying again after FreeMemory.
  bool MayFindRoom(const absl::Status& failure, graph::DeviceId device);
  // Waits for all that would have let go of its memory by now, if the work had run one step at a
  // time.
  Pause FreeMemory();

 private:
  Lanes& lanes_;
  std::list<Queue> queues_;
  std::vector<kernels::Fence> earlier_;
  absl::Status broken_;
};

}  // namespace tensord::runtime
