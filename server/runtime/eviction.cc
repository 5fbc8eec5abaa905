// The part of Residency that makes room.
#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/runtime/residency.h"

namespace tensord::runtime {
namespace {

// Choosing looks at every buffer, so it marks this part of them, or of the memory, beyond need.
constexpr int64_t kLeastVictimsDivisor = 32;

struct Candidate {
  // The greatest goes first.
  bool operator<(const Candidate& other) const {
    return std::tie(rank, age) < std::tie(other.rank, other.age);
  }

  int64_t rank;
  int64_t age;
  Buffer* buffer;
};

}  // namespace

Residency::Room Residency::MakeRoom(int64_t bytes, std::span<const Need> needs,
                                    const Outlook& outlook) {
  const std::lock_guard lock(mutex_);
  return Vacate(bytes, needs, outlook, -1);
}

// Memory that no staying buffer has is on its way back, since nobody keeps it past the work that is
// queued. Waiting for that costs less than a spill.
Residency::Room Residency::Vacate(int64_t bytes, std::span<const Need> needs,
                                  const Outlook& outlook, int64_t horizon) {
  if (!Sweep(bytes)) return Room::kNever;
  if (pool_.free_bytes() >= bytes) return Room::kNow;
  int64_t shortfall = Evict(staying_bytes_ + bytes - pool_.limit_bytes(), needs, outlook, horizon);
  // Any buffer that is still in both places is one of the needs.
  if (shortfall > 0 && horizon < 0) {
    ShedFrom(staying_, host_pool_.limit_bytes());
    shortfall = Evict(shortfall, needs, outlook, horizon);
  }
  if (shortfall > 0 || !Sweep(bytes)) return Room::kNever;
  return pool_.free_bytes() >= bytes ? Room::kNow : Room::kSoon;
}

// First those of clients that are away, then those that the plan does not know, the least recently
// used first, and then those that it needs last. Returns the bytes that it could not find.
int64_t Residency::Evict(int64_t bytes, std::span<const Need> needs, const Outlook& outlook,
                         int64_t horizon) {
  if (bytes <= 0) return 0;
  absl::flat_hash_set<const Buffer*> needed;
  for (const Need& need : needs) {
    if (!need.is_excerpt()) needed.insert(need.buffer);
  }
  std::vector<Candidate> candidates;
  for (Buffer* buffer : staying_) {
    int64_t rank = outlook.Rank(buffer->appointment());
    if (rank == Outlook::kUnknown && buffer->owner()->is_away) ++rank;
    if (rank <= horizon || buffer->pins_ > 0 || needed.contains(buffer)) continue;
    candidates.push_back({rank, -std::ssize(candidates), buffer});
  }
  const size_t most_staying = staying_.size() - staying_.size() / kLeastVictimsDivisor;
  const int64_t most_surplus = pool_.limit_bytes() / kLeastVictimsDivisor;
  std::make_heap(candidates.begin(), candidates.end());
  for (; !candidates.empty(); candidates.pop_back()) {
    if (bytes <= 0 && (staying_.size() <= most_staying || -bytes >= most_surplus)) break;
    std::pop_heap(candidates.begin(), candidates.end());
    Buffer& victim = *candidates.back().buffer;
    if (!CopyOut(victim)) continue;
    bytes -= victim.device_.block->capacity();
    Put(victim, Place::kLeaving);
  }
  return bytes;
}

// False if the host has no room.
bool Residency::CopyOut(Buffer& buffer) {
  if (buffer.host_.block != nullptr) return true;
  const BlockPtr block = host_pool_.Reserve(buffer.bytes_, PinnerFor(buffer.bytes_));
  if (block == nullptr) return false;
  const int64_t bytes = buffer.blank_ ? 0 : buffer.bytes_;
  buffer.owner()->Add(Counter::kBytesSpilled, bytes);
  buffer.host_ = {block, mover_.Move({buffer.device_.block, block, bytes, buffer.owner(), 0,
                                      buffer.device_.ready})};
  return true;
}

// Drops what is ready to go, until so many bytes are free. False if a copy to the host has failed.
bool Residency::Sweep(int64_t bytes) {
  bool copied = true;
  for (auto next = leaving_.begin(); next != leaving_.end() && pool_.free_bytes() < bytes;) {
    Buffer& buffer = **next++;
    if (DiscardFailed(buffer)) copied = false;
    if (buffer.host_.is_whole() && buffer.device_.block.use_count() == 1) Spill(buffer);
  }
  return copied;
}

bool Residency::Shed(int64_t host_bytes) {
  const std::lock_guard lock(mutex_);
  const bool any = ShedFrom(staying_, host_bytes);
  return ShedFrom(leaving_, host_bytes) || any;
}

// From the end of the list, since those would be the last to need their replicas.
bool Residency::ShedFrom(std::list<Buffer*>& buffers, int64_t host_bytes) {
  std::vector<Buffer*> shed;
  for (auto next = buffers.rbegin(); next != buffers.rend() && host_pool_.free_bytes() < host_bytes;
       ++next) {
    Replica& host = (*next)->host_;
    if (!host.is_whole() || host.block.use_count() != 1 || !(*next)->device_.is_whole()) continue;
    host = {};
    shed.push_back(*next);
  }
  for (Buffer* buffer : shed) {
    if (buffer->place_ == Place::kLeaving) Put(*buffer, Place::kStaying);
  }
  return !shed.empty();
}

}  // namespace tensord::runtime
