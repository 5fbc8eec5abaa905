#include "server/runtime/residency.h"

#include <utility>

#include "server/runtime/queue.h"

namespace tensord::runtime {
namespace {

// A compute stream has taken its own copy of the bytes that it loads. The mover reads them in
// place.
bool IsBeingMoved(const Replica& replica) {
  return !replica.ready.passed() && replica.writer == nullptr;
}

}  // namespace

Residency::Turn::Turn(Residency& residency) : residency_(residency) {
  const std::lock_guard lock(residency_.mutex_);
  entry_ = residency_.line_.insert(residency_.line_.end(), this);
  if (!residency_.contested_.exchange(true)) come_.Signal();
}

Residency::Turn::~Turn() {
  const std::lock_guard lock(residency_.mutex_);
  std::list<Turn*>& line = residency_.line_;
  line.erase(entry_);
  residency_.contested_ = !line.empty();
  if (line.empty()) {
    residency_.pool_.Stir();
  } else if (!line.front()->come_.passed()) {
    line.front()->come_.Signal();
  }
}

Pause Residency::Turn::Await() const {
  return come_.passed() ? std::nullopt : Pause(residency_.Await(come_));
}

void Residency::Hold(std::span<Need> needs) {
  const std::lock_guard lock(mutex_);
  for (Need& need : needs) {
    if (need.is_excerpt()) continue;
    Buffer& buffer = *need.buffer;
    DiscardFailed(buffer);
    need.held = buffer.device_;
    if (!buffer.is_away()) Put(buffer, Place::kStaying);
  }
}

void Residency::Load(Need& need, BlockPtr block, Queue& queue) {
  const std::lock_guard lock(mutex_);
  Buffer& buffer = *need.buffer;
  if (!need.is_excerpt() && !buffer.is_away()) {
    queue.Retire(std::move(block));
    need.held = buffer.device_;
    return;
  }
  need.held = {std::move(block)};
  const BlockPtr& from = need.is_excerpt() ? need.source.block : buffer.host_.block;
  const int64_t bytes = buffer.blank_ ? 0 : need.bytes;
  if (need.bytes <= kSmallCopyBytes) {
    queue.Write(from, need.first_byte, need.held.block, 0, bytes);
    need.held = queue.Writing(need.held.block);
  } else {
    need.held.ready = mover_.Move({from, need.held.block, bytes, buffer.owner(), need.first_byte});
  }
  if ((buffer.spilled_ || !buffer.is_away()) && bytes > 0) {
    buffer.owner()->Add(Counter::kDemandLoads);
    buffer.owner()->Add(Counter::kBytesLoaded, bytes);
  }
  if (!need.is_excerpt()) Install(buffer, need.held);
}

absl::StatusOr<Pause> Residency::Enter(std::span<const Need> needs, Queue& queue) {
  const std::lock_guard lock(mutex_);
  for (const Need& need : needs) {
    const Replica& held = need.held;
    if (!held.ready.passed() && held.writer != &queue) return Pause(held.ready);
    const Replica& host = need.buffer->host_;
    const Replica& device = need.buffer->device_;
    // With no other replica, it was not a load that failed, but the batch that wrote it.
    const bool is_only_one = host.block == nullptr && device.block == held.block;
    if (held.has_failed() && !is_only_one) return held.ready.status();
    if (need.writes && !host.ready.passed()) return Pause(host.ready);
    if (need.writes && IsBeingMoved(device)) return Pause(device.ready);
  }
  for (const Need& need : needs) {
    Buffer& buffer = *need.buffer;
    queue.Use(need.held.block);
    if (need.writes) buffer.blank_ = false;
    if (need.writes && need.is_excerpt()) Spill(buffer);
    if (need.is_excerpt() || buffer.is_away()) continue;
    if (buffer.place_ == Place::kLeaving) Put(buffer, Place::kStaying);
    if (buffer.prefetched_) {
      buffer.prefetched_ = false;
      buffer.owner()->Add(Counter::kPrefetchHits);
    }
    if (!need.writes) continue;
    buffer.host_ = {};
    buffer.device_ = queue.Writing(need.held.block);
  }
  return Pause();
}

absl::StatusOr<Replica> Residency::Fetch(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  DiscardFailed(buffer);
  if (!CopyOut(buffer)) return host_pool_.OutOfMemory(buffer.bytes_, "it is at its limit");
  return buffer.host_;
}

Pause Residency::Overwrite(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  if (IsBeingMoved(buffer.device_)) return buffer.device_.ready;
  Drop(buffer);
  buffer.blank_ = false;
  return std::nullopt;
}

Residency::Room Residency::Prefetch(Buffer* buffer, int64_t headroom, const Outlook& outlook,
                                    int64_t horizon) {
  const std::lock_guard lock(mutex_);
  if (buffer != nullptr) {
    DiscardFailed(*buffer);
    if (!buffer->is_away()) Put(*buffer, Place::kStaying);
    if (!buffer->spilled_ || buffer->blank_) return Room::kNow;
  }
  if (contested_) return Room::kSoon;
  const int64_t bytes = headroom + (buffer != nullptr ? CapacityFor(buffer->bytes_) : 0);
  if (bytes > pool_.limit_bytes()) return Room::kNever;
  const Room room = Vacate(bytes, {}, outlook, horizon);
  if (room != Room::kNow || buffer == nullptr) return room;

  const BlockPtr block = pool_.Reserve(buffer->bytes_);
  if (block == nullptr) return Room::kSoon;
  Install(*buffer,
          {block, mover_.Move({buffer->host_.block, block, buffer->bytes_, buffer->owner()})});
  buffer->prefetched_ = true;
  buffer->owner()->Add(Counter::kPrefetches);
  buffer->owner()->Add(Counter::kBytesLoaded, buffer->bytes_);
  return Room::kNow;
}

Pause Residency::Guess(Buffer& buffer) {
  const kernels::Fence change = pool_.NextChange();
  const Room room = Prefetch(&buffer, 0, Outlook(0, false, nullptr), 0);
  return room == Room::kSoon ? Pause(Await(change)) : std::nullopt;
}

BlockPtr Residency::BlockAtHand(const Buffer& buffer, const Queue& queue) const {
  const std::lock_guard lock(mutex_);
  const Replica& replica = queue.runs_behind() ? buffer.device_ : buffer.host_;
  const bool is_own = !replica.ready.passed() && replica.writer == &queue;
  return is_own || replica.is_whole() ? replica.block : nullptr;
}

Replica Residency::Receive(Buffer& buffer, const kernels::Fence& written) {
  const std::lock_guard lock(mutex_);
  DiscardFailed(buffer);
  if (buffer.host_.block == nullptr) {
    Put(buffer, Place::kStaying);
    buffer.device_.ready = written;
    return {buffer.device_.block};
  }
  Spill(buffer);
  return buffer.host_;
}

BlockPtr Residency::Salvage(Buffer& buffer, const Queue& queue) {
  const std::lock_guard lock(mutex_);
  const Replica& device = buffer.device_;
  // A load that failed may have left its block with no memory.
  const bool usable = device.ready.passed() ? device.is_whole() : device.writer == &queue;
  BlockPtr block = usable && buffer.host_.ready.passed() ? device.block : nullptr;
  Drop(buffer);
  return block;
}

size_t Residency::buffer_count() const {
  const std::lock_guard lock(mutex_);
  return staying_.size();
}

void Residency::Admit(Buffer& buffer, Replica replica) {
  const std::lock_guard lock(mutex_);
  Install(buffer, std::move(replica));
}

void Residency::Forget(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  Drop(buffer);
}

Buffer::Whereabouts Residency::WhereaboutsOf(const Buffer& buffer) const {
  const std::lock_guard lock(mutex_);
  return {buffer.host_.block != nullptr, !buffer.is_away()};
}

BlockPtr Residency::AnyBlockOf(const Buffer& buffer) const {
  const std::lock_guard lock(mutex_);
  return buffer.host_.is_whole() ? buffer.host_.block : buffer.device_.block;
}

void Residency::Install(Buffer& buffer, Replica replica) {
  buffer.device_ = std::move(replica);
  buffer.spilled_ = false;
  Put(buffer, Place::kStaying);
}

// At the end of that place's list.
void Residency::Put(Buffer& buffer, Place place) {
  const Place old = buffer.place_.load(std::memory_order_relaxed);
  buffer.place_.store(place, std::memory_order_relaxed);
  std::list<Buffer*>& from = old == Place::kStaying ? staying_ : leaving_;
  std::list<Buffer*>& to = place == Place::kStaying ? staying_ : leaving_;
  if (old == Place::kAway) {
    buffer.entry_ = to.insert(to.end(), &buffer);
  } else if (place == Place::kAway) {
    from.erase(buffer.entry_);
  } else {
    to.splice(to.end(), from, buffer.entry_);
  }
  if (old == Place::kStaying) staying_bytes_ -= buffer.device_.block->capacity();
  if (place == Place::kStaying) staying_bytes_ += buffer.device_.block->capacity();
  // Whoever counted on its room must look for other.
  if (old == Place::kLeaving && place == Place::kStaying) pool_.Stir();
}

void Residency::Drop(Buffer& buffer) {
  if (buffer.is_away()) return;
  if (buffer.prefetched_) {
    buffer.prefetched_ = false;
    buffer.owner()->Add(Counter::kWastedPrefetches);
  }
  Put(buffer, Place::kAway);
  buffer.device_ = {};
}

void Residency::Spill(Buffer& buffer) {
  if (buffer.is_away()) return;
  buffer.owner()->Add(Counter::kSpills);
  buffer.spilled_ = true;
  Drop(buffer);
}

// A copy that fails costs only the replica that it was to fill. True if that was the host's.
bool Residency::DiscardFailed(Buffer& buffer) {
  if (buffer.is_away()) return false;
  if (buffer.host_.has_failed()) {
    buffer.host_ = {};
    Put(buffer, Place::kStaying);
    return true;
  }
  if (buffer.device_.has_failed() && buffer.host_.is_whole()) {
    buffer.spilled_ = true;
    Drop(buffer);
  }
  return false;
}

}  // namespace tensord::runtime
