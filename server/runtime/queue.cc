#include "server/runtime/queue.h"

#include <algorithm>
#include <utility>

namespace tensord::runtime {
namespace {

// A leg ends at this many launches, at this much work (tens of milliseconds on a GPU), or when its
// idle spares take this part of the device's memory.
constexpr int kLegLaunches = 384;
constexpr int kFewestLoopLaunches = 64;
constexpr double kLegWork = 0x1p37;
constexpr int64_t kLegMemoryDivisor = 32;
// Of a copy between the host and a device, for each fence.
constexpr int64_t kHostTransferBytes = 4 << 20;

// A copy holds its part of the device's staging memory until its fence, so a large one shares no
// fence with kernels.
bool IsLarge(const auto& pieces) {
  size_t bytes = 0;
  for (const auto& piece : pieces) bytes += piece.host.size();
  return bytes > kSmallCopyBytes;
}

}  // namespace

Queue::Queue(Lane& lane) : lane_(lane), runs_behind_(lane.engine.info().is_accelerator) {
  ++lane_.engine.running_batches;
}

Queue::~Queue() { --lane_.engine.running_batches; }

std::shared_ptr<Buffer> Queue::Leg::TakeSpare(int64_t bytes) {
  const auto found = spares.find(bytes);
  if (found == spares.end() || found->second.empty()) return nullptr;
  std::shared_ptr<Buffer> spare = std::move(found->second.back());
  found->second.pop_back();
  spare_bytes -= bytes;
  return spare;
}

absl::StatusOr<std::shared_ptr<Buffer>> Queue::Allocate(int64_t bytes) {
  std::shared_ptr<Buffer> spare = leg_.TakeSpare(bytes);
  for (Leg& leg : submitted_) {
    if (spare == nullptr) spare = leg.TakeSpare(bytes);
  }
  if (spare == nullptr) return lane_.engine.pool().Allocate(bytes, lane_.account);
  lane_.account->Add(Counter::kAllocations);
  lane_.account->Add(Counter::kAllocatedBytes, bytes);
  return spare;
}

void Queue::Retire(std::shared_ptr<Buffer> buffer) {
  if (!runs_behind_ || (!unsubmitted_ && submitted_.empty())) return;
  if (!IsSoleHolder(buffer)) {
    shared_.insert(std::move(buffer));
    return;
  }
  unsubmitted_ = true;
  leg_.spare_bytes += buffer->bytes();
  leg_.spares[buffer->bytes()].push_back(std::move(buffer));
}

bool Queue::IsSoleHolder(const std::shared_ptr<Buffer>& buffer) {
  shared_.erase(buffer);
  // Counting after a copy orders our writes after the reads of whoever let go last.
  return std::shared_ptr(buffer).use_count() == 2;
}

bool Queue::holds_buffers() const {
  return leg_.spare_bytes > 0 || !submitted_.empty() || !shared_.empty();
}

void Queue::SendWrites() {
  if (writes_.empty()) return;
  unsubmitted_ = true;
  status_.Update(lane_.stream->Write(writes_));
  if (IsLarge(writes_)) Submit();
  writes_.clear();
}

void Queue::Copy(kernels::MemoryRange from, kernels::MemoryRange to, int64_t bytes) {
  unsubmitted_ = true;
  status_.Update(lane_.stream->Copy(from, to, bytes));
}

absl::Status Queue::Launch(const kernels::Program& program,
                           std::span<const kernels::LaunchArgs> launches, double work) {
  unsubmitted_ = true;
  ++leg_.launches;
  leg_.work += work;
  leg_.idle_bytes = leg_.spare_bytes;
  lane_.account->Add(Counter::kKernelLaunches);
  return launches.size() == 1 ? lane_.stream->Launch(program, launches[0])
                              : lane_.stream->LaunchTogether(program, launches);
}

bool Queue::LegIsFull() const {
  return leg_.launches >= kLegLaunches || leg_.work >= kLegWork ||
         leg_.idle_bytes > lane_.engine.pool().limit_bytes() / kLegMemoryDivisor;
}

Pause Queue::Throttle() {
  if (!runs_behind_) return std::nullopt;
  if (LegIsFull()) Submit();
  Collect();
  return submitted_.size() > 1 ? Pause(submitted_.front().fence) : std::nullopt;
}

void Queue::Submit() {
  Collect();
  const bool busy = runs_behind_ && (leg_.launches > 0 || !submitted_.empty());
  if (!reads_.empty() && !(busy && IsLarge(reads_))) {
    status_.Update(lane_.stream->Read(reads_));
    reads_.clear();
  } else if (!unsubmitted_) {
    return;
  }
  unsubmitted_ = false;
  leg_.fence = lane_.stream->Submit();
  if (!runs_behind_) return status_.Update(leg_.fence.status());
  submitted_.push_back(std::exchange(leg_, {}));
  ++legs_;
}

void Queue::EndLeg(int launches) {
  if (leg_.launches >= launches && runs_behind_) Submit();
}

Pause Queue::AwaitAll() {
  Collect();
  if (!submitted_.empty()) return submitted_.back().fence;
  if (!reads_.empty()) return kernels::Fence();
  shared_.clear();
  return std::nullopt;
}

void Queue::Collect() {
  while (!submitted_.empty() && submitted_.front().fence.passed()) {
    status_.Update(submitted_.front().fence.status());
    submitted_.erase(submitted_.begin());
  }
}

Lane& Lanes::operator[](graph::DeviceId device) {
  Engine& engine = machine_[device];
  for (Lane& lane : lanes_) {
    if (&lane.engine == &engine) return lane;
  }
  return lanes_.emplace_back(
      Lane{engine, engine.device().CreateStream(kernels::Purpose::kCompute), account_});
}

Queue& Queues::operator[](graph::DeviceId device) {
  Lane& lane = lanes_[device];
  for (Queue& queue : queues_) {
    if (&queue.lane() == &lane) return queue;
  }
  return queues_.emplace_back(lane);
}

absl::Status Queues::status() const {
  absl::Status status = broken_;
  for (const Queue& queue : queues_) status.Update(queue.status());
  return status;
}

void Queues::Retire(std::shared_ptr<Buffer> buffer) {
  if (buffer == nullptr) return;
  Queue& queue = (*this)[buffer->device()];
  queue.Retire(std::move(buffer));
}

void Queues::SendWrites() {
  for (Queue& queue : queues_) queue.SendWrites();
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

int64_t Queues::Transfer(const Buffer& from, int64_t from_byte, const Buffer& to, int64_t to_byte,
                         int64_t bytes) {
  const std::byte* source = from.memory().host_address();
  std::byte* target = to.memory().host_address();
  if (source != nullptr || target != nullptr) bytes = std::min(bytes, kHostTransferBytes);
  const auto size = static_cast<size_t>(bytes);
  if (source != nullptr) {
    (*this)[to.device()].Write({{source + from_byte, size}, {to.memory(), to_byte}});
    SendWrites();
  } else if (target != nullptr) {
    (*this)[from.device()].Read({{target + to_byte, size}, {from.memory(), from_byte}});
  } else {
    (*this)[to.device()].Copy({from.memory(), from_byte}, {to.memory(), to_byte}, bytes);
  }
  lanes_.account().Add(Counter::kBytesBetweenDevices, bytes);
  return bytes;
}

bool Queues::all_submitted() const { return std::ranges::all_of(queues_, &Queue::all_submitted); }

bool Queues::MayFindRoom(const absl::Status& failure, graph::DeviceId device) {
  return absl::IsResourceExhausted(failure) && status().ok() &&
         (!earlier_.empty() || (*this)[device].holds_buffers());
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
