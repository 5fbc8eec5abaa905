#include "server/runtime/queues.h"

#include <algorithm>
#include <utility>

namespace tensord::runtime {
namespace {

constexpr int kFewestLoopLaunches = 64;
// Of a copy between the host and a device, for each fence.
constexpr int64_t kHostTransferBytes = 4 << 20;

}  // namespace

Lane& Lanes::operator[](Engine& engine) {
  for (Lane& lane : lanes_) {
    if (&lane.engine == &engine) return lane;
  }
  size_t position = 0;
  while (&machine_.engines()[position] != &engine) ++position;
  return lanes_.emplace_back(engine, tenant_, account_, position, number_);
}

Queue& Queues::Of(Engine& engine) {
  for (Queue& queue : queues_) {
    if (&queue.lane().engine == &engine) return queue;
  }
  return queues_.emplace_back(lanes_[engine]);
}

Queue& Queues::ReaderOf(const Buffer& buffer, const Block& block) {
  return Of(lanes_.machine().HolderOf(buffer, block));
}

Queue* Queues::Find(const Buffer& buffer) {
  if (buffer.residency() == nullptr) return nullptr;
  for (Queue& queue : queues_) {
    if (queue.lane().engine.residency() == buffer.residency()) return &queue;
  }
  return nullptr;
}

absl::Status Queues::status() const {
  absl::Status status = broken_;
  for (const Queue& queue : queues_) status.Update(queue.status());
  return status;
}

absl::StatusOr<std::shared_ptr<Buffer>> Queues::NewBuffer(graph::DeviceId device, int64_t bytes,
                                                          std::span<const std::byte> contents,
                                                          bool starts_on_host) {
  auto charge = Charge::Take(lanes_.owner(), Counter::kLiveBytes, bytes);
  if (!charge.ok()) return charge.status();
  Machine& machine = lanes_.machine();
  Residency* residency = machine[device].residency();
  absl::StatusOr<BlockPtr> block = BlockPtr();
  if (residency != nullptr && !starts_on_host) block = (*this)[device].TakeSpare(bytes);
  if (*block == nullptr) block = machine.Lodge(device, bytes, starts_on_host);
  if (!block.ok()) return block.status();
  const bool on_host = (*block)->is_on_host();
  Queue& queue = (*this)[on_host ? machine.host() : device];
  queue.Write(contents, *block);
  return std::make_shared<Buffer>(
      queue.Writing(*std::move(block)), *std::move(charge),
      Buffer::Origin{residency, residency != nullptr && on_host && !starts_on_host,
                     contents.empty()});
}

void Queues::Retire(std::shared_ptr<Buffer> buffer) {
  if (Queue* queue = buffer != nullptr ? Find(*buffer) : nullptr) queue->Retire(std::move(buffer));
}

bool Queues::IsSoleHolder(const std::shared_ptr<Buffer>& buffer) {
  if (Queue* queue = Find(*buffer)) queue->Recall(buffer);
  return runtime::IsSoleHolder(buffer);
}

void Queues::SendWrites() {
  for (Queue& queue : queues_) queue.SendWrites();
}

void Queues::Read(const Buffer& buffer, int64_t first_byte, std::span<std::byte> to) {
  const BlockPtr block = buffer.AnyBlock();
  ReaderOf(buffer, *block).Read(block, first_byte, to);
}

int64_t Queues::Transfer(const Buffer& from, int64_t from_byte, graph::DeviceId device,
                         const BlockPtr& to, int64_t to_byte, int64_t bytes,
                         std::vector<std::byte>& relay) {
  const BlockPtr source = from.AnyBlock();
  Queue& writer = (*this)[to->is_on_host() ? lanes_.machine().host() : device];
  if (source->is_on_host() || to->is_on_host()) bytes = std::min(bytes, kHostTransferBytes);
  if (!relay.empty()) {
    bytes = std::ssize(relay);
    writer.Write(relay, to, to_byte);
    writer.SendWrites();
    relay.clear();
  } else if (source->is_on_host()) {
    writer.Write(source, from_byte, to, to_byte, bytes);
  } else if (to->is_on_host()) {
    ReaderOf(from, *source)
        .Read(source, from_byte,
              {to->memory().host_address() + to_byte, static_cast<size_t>(bytes)});
  } else if (writer.lane().engine.device().Reaches(source->memory())) {
    writer.Copy(source, from_byte, to, to_byte, bytes);
  } else {
    relay.resize(std::min(bytes, kHostTransferBytes));
    ReaderOf(from, *source).Read(source, from_byte, relay);
    return 0;
  }
  if (&ReaderOf(from, *source) != &writer) {
    lanes_.account().Add(Counter::kBytesBetweenDevices, bytes);
  }
  return bytes;
}

// Those whom it waits for may in turn wait for its memory, or for its pass on another device.
Pause Queues::Throttle(graph::DeviceId device) {
  Queue& queue = (*this)[device];
  if (Pause pause = queue.Throttle()) return pause;
  Pause turn = queue.AwaitTurn();
  if (turn) StartAccelerators();
  return turn;
}

void Queues::EndStep(Clock::duration duration) {
  for (Queue& queue : queues_) queue.EndStep(duration);
}

void Queues::BookWork() {
  for (Queue& queue : queues_) queue.BookWork();
}

int64_t Queues::legs() const {
  int64_t legs = 0;
  for (const Queue& queue : queues_) legs += queue.legs();
  return legs;
}

// Short iterations share a leg. But the rest of one that was cut would move the next one's cuts.
void Queues::EndIteration(int64_t legs_before) {
  const int launches = legs() > legs_before ? 1 : kFewestLoopLaunches;
  for (Queue& queue : queues_) queue.EndLeg(launches);
}

void Queues::StartAccelerators() {
  for (Queue& queue : queues_) {
    if (queue.runs_behind()) queue.Yield();
  }
}

bool Queues::all_submitted() const { return std::ranges::all_of(queues_, &Queue::all_submitted); }

bool Queues::MayFindRoom(const absl::Status& failure) const {
  return absl::IsResourceExhausted(failure) && status().ok() &&
         (!earlier_.empty() || std::ranges::any_of(queues_, &Queue::holds_memory));
}

Pause Queues::FreeMemory() {
  if (Pause pause = Drain()) return pause;
  for (; !earlier_.empty(); earlier_.pop_back()) {
    if (!earlier_.back().passed()) return earlier_.back();
  }
  return std::nullopt;
}

Pause Queues::Drain() {
  for (Queue& queue : queues_) queue.Submit();
  for (Queue& queue : queues_) {
    if (Pause pause = queue.AwaitAll()) return pause;
  }
  return std::nullopt;
}

}  // namespace tensord::runtime
