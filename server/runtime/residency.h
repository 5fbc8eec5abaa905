// Which buffers lie on one accelerator. When it is full they leave in two moves: a victim is marked
// as leaving, and copied to the host unless it is there already; and it is dropped once that is
// done, no queued work uses it, and its room is wanted. Until then, a use takes it back for free.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <mutex>
#include <span>

#include "server/runtime/buffer.h"
#include "server/runtime/mover.h"
#include "server/runtime/strand.h"

namespace tensord::runtime {

// A buffer that a step reads, and perhaps overwrites.
struct Need {
  bool is_excerpt() const { return bytes < buffer->bytes(); }

  Buffer* buffer;
  bool writes = false;
  // The part that must be at hand.
  int64_t first_byte = 0;
  int64_t bytes = buffer->bytes();
  // Where that part lies, once the step holds it.
  Replica held;
  // For an excerpt: the buffer on the host, which it is cut from and written back to.
  Replica source;
};

// Thread-safe, and no call blocks. It outlives its buffers.
class Residency {
 public:
  enum class Room : uint8_t { kNow, kSoon, kNever };

  // A place in the line of those who need room. While anyone is in it, only the first takes memory,
  // so that a large step is not starved by small ones.
  class Turn {
   public:
    explicit Turn(Residency& residency);
    Turn(const Turn&) = delete;
    ~Turn();

    Pause Await() const;

   private:
    Residency& residency_;
    const kernels::Fence come_ = kernels::Fence::Pending();
    std::list<Turn*>::iterator entry_;
  };

  Residency(kernels::Device& accelerator, BufferPool& pool, BufferPool& host_pool)
      : accelerator_(accelerator), pool_(pool), host_pool_(host_pool), mover_(accelerator, pool) {}

  BufferPool& pool() const { return pool_; }
  bool contested() const { return contested_; }
  // What to wait for, given a change of the pool that was asked for before looking at it.
  kernels::Fence Await(const kernels::Fence& change) { return mover_.Relay(change); }

  // For a step on the accelerator, in this order. Hold gets the whole replicas that are there.
  void Hold(std::span<Need> needs);
  // Frees so many bytes, or starts to. It evicts none that are needed whole.
  Room MakeRoom(int64_t bytes, std::span<const Need> needs, const Outlook& outlook);
  // Starts to fill `block` for a need that holds nothing: in the queue's order if it is small.
  void Load(Need& need, BlockPtr block, Queue& queue);
  // Once this gives no pause, the launch must follow in the queue's current leg. It fails if a load
  // did.
  absl::StatusOr<Pause> Enter(std::span<const Need> needs, Queue& queue);

  // The host's replica. It starts a copy if there is none, and fails if the host has no room.
  absl::StatusOr<Replica> Fetch(Buffer& buffer);
  // Makes the host's replica the only one.
  Pause Overwrite(Buffer& buffer);

  // Starts to load a spilled buffer, if given one, and keeps `headroom` free besides. It evicts
  // only what ranks past `horizon`.
  Room Prefetch(Buffer* buffer, int64_t headroom, const Outlook& outlook, int64_t horizon);
  // The same for one that a later batch may read. After a pause, call it again.
  Pause Guess(Buffer& buffer);

  // A pinned buffer is never evicted. Those take at most half of the memory, not counting the
  // `leaving` ones, which are each about to be unpinned once.
  absl::Status Pin(Buffer& buffer, std::span<const Buffer* const> leaving);
  void Unpin(Buffer& buffer);
  // Loads one, for a caller whose turn has come. After a pause that succeeds, call it again.
  absl::StatusOr<Pause> Bring(Buffer& buffer);

  // Its block on the queue's side, which is then not dropped. Null if it has none, or another's
  // copy is still filling it.
  BlockPtr BlockAtHand(const Buffer& buffer, const Queue& queue) const;
  // Where the next part of an upload goes. If that is the accelerator, `written` must pass once the
  // part is there.
  Replica Receive(Buffer& buffer, const kernels::Fence& written);
  // The block of a buffer that is about to end, if `queue` may reuse it in its own order.
  BlockPtr Salvage(Buffer& buffer, const Queue& queue);
  // Drops replicas on the host whose buffers are here too, until the host has so much room.
  // False if there were none.
  bool Shed(int64_t host_bytes);
  // What pins a host's replica of this size.
  kernels::Device* PinnerFor(int64_t bytes) const {
    return bytes > kSmallCopyBytes ? &accelerator_ : nullptr;
  }
  size_t buffer_count() const;

 private:
  friend class Buffer;
  using Place = Buffer::Place;

  void Admit(Buffer& buffer, Replica replica);
  void Forget(Buffer& buffer);
  Buffer::Whereabouts WhereaboutsOf(const Buffer& buffer) const;
  BlockPtr AnyBlockOf(const Buffer& buffer) const;

  // The rest want the lock held.
  void Install(Buffer& buffer, Replica replica);
  void Put(Buffer& buffer, Place place);
  void Drop(Buffer& buffer);
  void Spill(Buffer& buffer);
  bool DiscardFailed(Buffer& buffer);
  bool CopyOut(Buffer& buffer);
  Room Vacate(int64_t bytes, std::span<const Need> needs, const Outlook& outlook, int64_t horizon);
  int64_t Evict(int64_t bytes, std::span<const Need> needs, const Outlook& outlook,
                int64_t horizon);
  bool Sweep(int64_t bytes);
  bool ShedFrom(std::list<Buffer*>& buffers, int64_t host_bytes);

  kernels::Device& accelerator_;
  BufferPool& pool_;
  BufferPool& host_pool_;

  mutable std::mutex mutex_;
  // The least recently used first.
  std::list<Buffer*> staying_;
  int64_t staying_bytes_ = 0;
  int64_t pinned_bytes_ = 0;
  // The first to go first.
  std::list<Buffer*> leaving_;
  std::list<Turn*> line_;
  std::atomic<bool> contested_ = false;
  Mover mover_;
};

}  // namespace tensord::runtime
