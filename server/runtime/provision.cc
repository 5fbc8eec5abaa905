#include "server/runtime/provision.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tensord::runtime {
namespace {

// Two operands may be views of one buffer, which takes its room once.
class Twins {
 public:
  // Null if no other need that it was shown is for all of the same buffer.
  const Need* EarlierOf(const Need& need) {
    if (need.is_excerpt()) return nullptr;
    const Need* first = first_.emplace(need.buffer, &need).first->second;
    return first != &need ? first : nullptr;
  }

 private:
  absl::flat_hash_map<const Buffer*, const Need*> first_;
};

}  // namespace

void Provision::Open(Queue& queue, bool urgent) {
  Close();
  queue_ = &queue;
  residency_ = queue.lane().engine.residency();
  urgent_ = urgent;
  too_large_ = pressed_ = reloaded_ = false;
  missing_bytes_ = 0;
  refusal_ = status_ = absl::OkStatus();
}

absl::Status Provision::AddFresh(int64_t bytes) {
  auto charge = Charge::Take(queue_->lane().account, Counter::kLiveBytes, bytes);
  if (!charge.ok()) return charge.status();
  fresh.push_back({*std::move(charge)});
  return absl::OkStatus();
}

void Provision::Close() {
  Release();
  turn_.reset();
  needs.clear();
  fresh.clear();
}

void Provision::Release() {
  for (Need& need : needs) need.held = {};
  for (Fresh& one : fresh) {
    if (one.block != nullptr) queue_->Retire(std::move(one.block));
  }
  reserved_ = false;
}

Pause Provision::Reserve() {
  if (reserved_) return std::nullopt;
  return residency_ != nullptr ? ReserveOnAccelerator() : ReserveOnHost();
}

bool Provision::TryToReserve() {
  if (residency_ == nullptr) return !ReserveOnHost() && status_.ok();
  return (urgent_ || !residency_->contested()) && Take();
}

Pause Provision::ReserveOnHost() {
  for (Need& need : needs) {
    auto replica = Fetch(*need.buffer);
    if (!replica.ok()) return GiveUp(replica.status());
    need.held = *std::move(replica);
  }
  for (Fresh& one : fresh) {
    auto block = machine_.AllocateOnHost(one.bytes());
    if (!block.ok()) return GiveUp(block.status());
    one.block = *std::move(block);
  }
  reserved_ = true;
  return std::nullopt;
}

Pause Provision::ReserveOnAccelerator() {
  if (!turn_) {
    if (Pause pause = FetchSources(); pause || !status_.ok()) return pause;
    if (TryToReserve()) return std::nullopt;
    pressed_ = true;
    turn_.emplace(*residency_);
  }
  if (Pause pause = turn_->Await()) return Wait(*pause);
  if (Pause pause = MakeRoom()) return pause;
  turn_.reset();
  return std::nullopt;
}

absl::StatusOr<Replica> Provision::Fetch(Buffer& buffer) {
  Residency* residency = buffer.residency();
  if (residency == nullptr) return Replica{buffer.AnyBlock()};
  auto replica = residency->Fetch(buffer);
  if (replica.ok() || !machine_.Shed(CapacityFor(buffer.bytes()))) return replica;
  return residency->Fetch(buffer);
}

Pause Provision::FetchSources() {
  for (Need& need : needs) {
    if (!need.is_excerpt()) continue;
    if (need.source.block == nullptr) {
      auto replica = Fetch(*need.buffer);
      if (!replica.ok()) return GiveUp(replica.status());
      need.source = *std::move(replica);
    }
    if (!need.source.ready.passed()) return Wait(need.source.ready);
    if (need.source.has_failed()) return GiveUp(need.source.ready.status());
  }
  return std::nullopt;
}

Pause Provision::MakeRoom() {
  if (!refusal_.ok() && !absl::IsResourceExhausted(refusal_)) return GiveUp(refusal_);
  BufferPool& pool = residency_->pool();
  const kernels::Fence change = pool.NextChange();
  residency_->Hold(needs);
  int64_t total = 0;
  int64_t lacking = 0;
  int64_t largest = 0;
  const auto count = [&](int64_t bytes, bool is_there) {
    total += CapacityFor(bytes);
    if (!is_there) lacking += CapacityFor(bytes);
    largest = std::max(largest, CapacityFor(bytes));
  };
  Twins twins;
  for (const Need& need : needs) {
    if (twins.EarlierOf(need) == nullptr) count(need.bytes, need.held.block != nullptr);
  }
  for (const Fresh& one : fresh) count(one.bytes(), false);
  for (const auto& [bytes, limit] :
       {std::pair(total, pool.limit_bytes()), std::pair(largest, pool.largest_block())}) {
    if (bytes <= limit) continue;
    too_large_ = true;
    return GiveUp(pool.OutOfMemory(
        lacking, fmt::format("a kernel needs {} at once, and the limit is {}", bytes, limit)));
  }
  if (total + missing_bytes_ > pool.limit_bytes()) return GiveUp(refusal_);

  switch (residency_->MakeRoom(lacking + missing_bytes_, needs, outlook_)) {
    case Residency::Room::kNever:
      if (machine_.Shed(std::numeric_limits<int64_t>::max(), residency_)) {
        return Wait(kernels::Fence());
      }
      return GiveUp(pool.OutOfMemory(lacking, "it is full, and nothing can be spilled"));
    case Residency::Room::kSoon:
      return Wait(residency_->Await(change));
    case Residency::Room::kNow:
      break;
  }
  return Take() ? std::nullopt : Wait(kernels::Fence());
}

// All or nothing. It starts no load before it has all.
bool Provision::Take() {
  BufferPool& pool = residency_->pool();
  const auto take = [&](int64_t bytes, bool in_queue) {
    BlockPtr block = in_queue ? queue_->TakeSpare(bytes) : nullptr;
    if (block == nullptr) block = pool.Reserve(bytes);
    if (absl::Status status = block ? block->Fill() : absl::OkStatus(); !status.ok()) {
      // Another program has the memory. Ours must shrink by as much as we want.
      refusal_ = std::move(status);
      missing_bytes_ = std::max(missing_bytes_, pool.free_bytes()) + block->capacity();
      block = nullptr;
    }
    return block;
  };

  residency_->Hold(needs);
  absl::InlinedVector<std::pair<Need*, BlockPtr>, 2> loads;
  Twins twins;
  bool complete = true;
  for (Need& need : needs) {
    if (!complete || need.held.block != nullptr || twins.EarlierOf(need) != nullptr) continue;
    BlockPtr block = take(need.bytes, need.bytes <= kSmallCopyBytes);
    complete = block != nullptr;
    loads.emplace_back(&need, std::move(block));
  }
  for (Fresh& one : fresh) complete = complete && (one.block = take(one.bytes(), true)) != nullptr;
  if (!complete) {
    Release();
    return false;
  }
  for (auto& [need, block] : loads) {
    pressed_ = pressed_ || need->buffer->is_spilled();
    residency_->Load(*need, std::move(block), *queue_);
  }
  for (Need& need : needs) {
    if (need.held.block == nullptr) need.held = twins.EarlierOf(need)->held;
  }
  return reserved_ = true;
}

Pause Provision::Enter() { return residency_ != nullptr ? EnterAccelerator() : EnterHost(); }

Pause Provision::EnterHost() {
  for (const Need& need : needs) {
    if (!need.held.ready.passed()) return need.held.ready;
    if (need.held.has_failed()) return GiveUp(need.held.ready.status());
  }
  for (const Need& need : needs) {
    Residency* residency = need.writes ? need.buffer->residency() : nullptr;
    if (Pause pause = residency ? residency->Overwrite(*need.buffer) : std::nullopt) return pause;
  }
  return std::nullopt;
}

Pause Provision::EnterAccelerator() {
  queue_->SendWrites();
  if (!queue_->status().ok()) return GiveUp(queue_->status());
  const absl::StatusOr<Pause> entered = residency_->Enter(needs, *queue_);
  if (entered.ok() && *entered) return Wait(**entered);
  if (entered.ok()) {
    for (const Fresh& one : fresh) queue_->Use(one.block);
    return std::nullopt;
  }
  // A prefetch makes no room when the device refuses it, so it deserves a second try.
  if (std::exchange(reloaded_, true)) return GiveUp(entered.status());
  Release();
  return kernels::Fence();
}

bool Provision::WriteBack() {
  const auto written = std::ranges::find_if(
      needs, [](const Need& need) { return need.writes && need.is_excerpt(); });
  if (written == needs.end()) return false;
  std::byte* home = written->source.block->memory().host_address() + written->first_byte;
  queue_->Read(written->held.block, 0, {home, static_cast<size_t>(written->bytes)});
  queue_->lane().account->Add(Counter::kBytesSpilled, written->bytes);
  return true;
}

Pause Provision::GiveUp(absl::Status status) {
  Release();
  status_ = std::move(status);
  return std::nullopt;
}

// What it waits for may in turn wait for the work or the memory that the queues hold back.
Pause Provision::Wait(const kernels::Fence& fence) {
  queues_.StartAccelerators();
  return fence;
}

}  // namespace tensord::runtime
