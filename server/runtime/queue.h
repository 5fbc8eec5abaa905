// One batch's work on the devices. An accelerator runs behind the host, so memory that the host is
// done with may still be in use: the same stream may have it again at once, and others only after a
// fence.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/runtime/machine.h"
#include "server/runtime/profile.h"
#include "server/runtime/strand.h"

namespace tensord::runtime {

// A compute stream of one device, and who pays for the work on it.
struct Lane {
  Lane(Engine& engine, const Tenant& tenant, std::shared_ptr<Account> account, size_t position,
       std::optional<uint32_t> number);

  Engine& engine;
  std::unique_ptr<kernels::Stream> stream;
  const Tenant& tenant;
  const std::shared_ptr<Account> account;
  // The engine's, among the machine's.
  const size_t position;
  // Of the client's stream that it serves.
  const std::optional<uint32_t> number;
  // When an accelerator was last seen to finish a leg.
  std::atomic<Clock::time_point> last_finish{};
};

// The work on one device. It must be drained before it is destroyed.
class Queue {
 public:
  explicit Queue(Lane& lane);
  Queue(const Queue&) = delete;
  ~Queue();

  Lane& lane() const { return lane_; }
  bool runs_behind() const { return runs_behind_; }
  // The first failure of a copy or a fence. After one, no buffer that was written can be trusted.
  const absl::Status& status() const { return status_; }

  // A block that only this stream may write to at first; null if none of that size was retired.
  BlockPtr TakeSpare(int64_t bytes);
  // Holds a block until the work of the current leg is done.
  void Use(BlockPtr block);
  // The same for one that this work writes.
  Replica Writing(BlockPtr block);
  // Lets go of these, once the work so far is done.
  void Retire(std::shared_ptr<Buffer> buffer);
  void Retire(BlockPtr block);
  // Stops keeping others from overwriting a buffer that will be retired again.
  void Recall(const std::shared_ptr<Buffer>& buffer) { shared_.erase(buffer); }
  // Whether draining might free memory.
  bool holds_memory() const;
  // Submits, and keeps no memory but what the queued work uses.
  void Yield();

  // Pieces are gathered, so that they cross the bus together: writes until SendWrites, and reads
  // until the next Submit.
  void Write(std::span<const std::byte> from, BlockPtr to, int64_t to_byte = 0);
  void Write(BlockPtr from, int64_t from_byte, BlockPtr to, int64_t to_byte, int64_t bytes);
  void SendWrites();
  void Read(BlockPtr from, int64_t from_byte, std::span<std::byte> to);
  void Copy(BlockPtr from, int64_t from_byte, BlockPtr to, int64_t to_byte, int64_t bytes);
  // Several run as one.
  absl::Status Launch(const kernels::Program& program,
                      std::span<const kernels::LaunchArgs> launches);

  // The launches since `start`. An accelerator runs them in a leg of its
  // own, whose fence tells when.
  void ProfileKernel(Profile& profile, std::string name, Clock::time_point start);

  // What has run, for the statistics. A step that launched on the host takes its time there.
  void CountOps(int64_t ops) { work_.ops += ops; }
  void EndStep(Clock::duration duration);
  // Moves those counts to the account.
  void BookWork();

  // Keeps the host at most two legs ahead. That bounds the memory that retired buffers hold and the
  // work that cannot be cancelled, and a driver's queue never fills and blocks a worker.
  Pause Throttle();
  // Waits until an accelerator's pacer lets the tenant start a leg, unless one is open.
  Pause AwaitTurn();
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
    BlockPtr TakeSpare(int64_t capacity);

    // Passes once the work is done and `used` are let go.
    std::optional<kernels::Fence> fence;
    std::vector<BlockPtr> used;
    // By capacity.
    absl::flat_hash_map<int64_t, std::vector<BlockPtr>> spares;
    int64_t spare_bytes = 0;
    // The same at the last launch: those that its step had no use for.
    int64_t idle_bytes = 0;
    int launches = 0;
    double work = 0;
    // Only for a profile.
    std::optional<Profile::Span> span;
  };

  bool is_busy() const { return runs_behind_ && (unsubmitted_ || !submitted_.empty()); }
  bool LegIsFull() const;
  void SendReads();
  // False if no profile wants that.
  bool LabelLegAsCopy(const char* name, int64_t bytes);
  void Collect();

  Lane& lane_;
  const bool runs_behind_;
  absl::Status status_;
  absl::InlinedVector<kernels::Outbound, 2> writes_;
  absl::InlinedVector<kernels::Inbound, 2> reads_;
  // What `reads_` are of.
  absl::InlinedVector<BlockPtr, 2> read_blocks_;
  bool unsubmitted_ = false;
  Work work_;
  bool step_has_launched_ = false;
  Leg leg_;
  // For that leg, and the one that it waits for.
  Pacer::Pass pass_;
  Pacer::Pass next_pass_;
  int64_t legs_ = 0;
  // Oldest first.
  std::vector<Leg> submitted_;
  // Retired buffers that others hold too. While we do, nobody overwrites them.
  absl::flat_hash_set<std::shared_ptr<Buffer>> shared_;
};

}  // namespace tensord::runtime
