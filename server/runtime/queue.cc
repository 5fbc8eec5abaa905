#include "server/runtime/queue.h"

#include <algorithm>
#include <utility>

namespace tensord::runtime {
namespace {

// A leg ends at this many launches, at this much work (tens of milliseconds on a GPU), or when its
// idle spares take this part of the device's memory.
constexpr int kLegLaunches = 384;
constexpr double kLegWork = 0x1p37;
constexpr int64_t kLegMemoryDivisor = 32;

int64_t BytesIn(const auto& pieces) {
  int64_t bytes = 0;
  for (const auto& piece : pieces) bytes += std::ssize(piece.host);
  return bytes;
}

// A copy holds its part of the device's staging memory until its fence, so a large one shares no
// fence with kernels.
bool IsLarge(const auto& pieces) { return BytesIn(pieces) > kSmallCopyBytes; }

// A leg that was queued behind another started when that one finished.
void ChargeForLeg(Lane& lane, Clock::time_point submitted, bool has_kernels) {
  const Clock::time_point now = Clock::now();
  const Clock::time_point start = std::max(submitted, lane.last_finish.exchange(now));
  if (has_kernels && start < now) lane.account->AddWork(lane.position, {.time = now - start});
}

}  // namespace

Lane::Lane(Engine& engine, const Tenant& tenant, std::shared_ptr<Account> account, size_t position,
           std::optional<uint32_t> number)
    : engine(engine),
      stream(engine.device().CreateStream(kernels::Purpose::kCompute)),
      tenant(tenant),
      account(std::move(account)),
      position(position),
      number(number) {}

Queue::Queue(Lane& lane) : lane_(lane), runs_behind_(lane.engine.info().is_accelerator) {
  ++lane_.engine.running_batches;
}

Queue::~Queue() { --lane_.engine.running_batches; }

BlockPtr Queue::Leg::TakeSpare(int64_t capacity) {
  const auto found = spares.find(capacity);
  if (found == spares.end() || found->second.empty()) return nullptr;
  BlockPtr spare = std::move(found->second.back());
  found->second.pop_back();
  spare_bytes -= capacity;
  return spare;
}

BlockPtr Queue::TakeSpare(int64_t bytes) {
  const int64_t capacity = CapacityFor(bytes);
  BlockPtr spare = leg_.TakeSpare(capacity);
  for (Leg& leg : submitted_) {
    if (spare == nullptr) spare = leg.TakeSpare(capacity);
  }
  return spare;
}

void Queue::Use(BlockPtr block) {
  if (!runs_behind_) return;
  unsubmitted_ = true;
  leg_.used.push_back(std::move(block));
}

Replica Queue::Writing(BlockPtr block) {
  if (!runs_behind_) return {std::move(block)};
  Use(block);
  if (!leg_.fence) leg_.fence = kernels::Fence::Pending();
  return {std::move(block), *leg_.fence, this};
}

void Queue::Retire(std::shared_ptr<Buffer> buffer) {
  if (!is_busy()) return;
  Recall(buffer);
  if (IsSoleHolder(buffer)) {
    Retire(buffer->residency()->Salvage(*buffer, *this));
  } else {
    shared_.insert(std::move(buffer));
  }
}

void Queue::Retire(BlockPtr block) {
  if (block == nullptr || !is_busy()) return;
  unsubmitted_ = true;
  leg_.spare_bytes += block->capacity();
  leg_.spares[block->capacity()].push_back(std::move(block));
}

bool Queue::holds_memory() const { return is_busy() || !shared_.empty(); }

void Queue::Yield() {
  Submit();
  for (Leg& leg : submitted_) leg.spares.clear();
}

void Queue::Write(std::span<const std::byte> from, BlockPtr to, int64_t to_byte) {
  if (from.empty()) return;
  writes_.push_back({from, {to->memory(), to_byte}});
  Use(std::move(to));
  if (!runs_behind_) SendWrites();
}

void Queue::Write(BlockPtr from, int64_t from_byte, BlockPtr to, int64_t to_byte, int64_t bytes) {
  Write({from->memory().host_address() + from_byte, static_cast<size_t>(bytes)}, std::move(to),
        to_byte);
  Use(std::move(from));
}

void Queue::SendWrites() {
  if (writes_.empty()) return;
  unsubmitted_ = true;
  status_.Update(lane_.stream->Write(writes_));
  if (runs_behind_) lane_.account->AddCrossing(true, BytesIn(writes_));
  const bool alone = LabelLegAsCopy("to the GPU", BytesIn(writes_)) || IsLarge(writes_);
  writes_.clear();
  if (alone) Submit();
}

void Queue::Read(BlockPtr from, int64_t from_byte, std::span<std::byte> to) {
  if (to.empty()) return;
  reads_.push_back({to, {from->memory(), from_byte}});
  read_blocks_.push_back(std::move(from));
}

void Queue::SendReads() {
  unsubmitted_ = true;
  status_.Update(lane_.stream->Read(reads_));
  if (runs_behind_) lane_.account->AddCrossing(false, BytesIn(reads_));
  LabelLegAsCopy("from the GPU", BytesIn(reads_));
  for (BlockPtr& block : read_blocks_) Use(std::move(block));
  reads_.clear();
  read_blocks_.clear();
}

void Queue::Copy(BlockPtr from, int64_t from_byte, BlockPtr to, int64_t to_byte, int64_t bytes) {
  status_.Update(lane_.stream->Copy({from->memory(), from_byte}, {to->memory(), to_byte}, bytes));
  LabelLegAsCopy("between devices", bytes);
  Use(std::move(from));
  Use(std::move(to));
}

bool Queue::LabelLegAsCopy(const char* name, int64_t bytes) {
  if (!runs_behind_ || lane_.account->profile() == nullptr) return false;
  leg_.span = {Profile::Span::Kind::kCopy,
               lane_.number,
               lane_.engine.info().name,
               name,
               Clock::now(),
               {},
               bytes};
  return true;
}

void Queue::ProfileKernel(Profile& profile, std::string name, Clock::time_point start) {
  Profile::Span span = {Profile::Span::Kind::kKernel,
                        lane_.number,
                        lane_.engine.info().name,
                        std::move(name),
                        start,
                        Clock::now()};
  if (!runs_behind_) return profile.Add(std::move(span));
  leg_.span = std::move(span);
  Submit();
}

absl::Status Queue::Launch(const kernels::Program& program,
                           std::span<const kernels::LaunchArgs> launches) {
  unsubmitted_ = true;
  step_has_launched_ = true;
  ++leg_.launches;
  for (const kernels::LaunchArgs& launch : launches) leg_.work += launch.work;
  leg_.idle_bytes = leg_.spare_bytes;
  lane_.account->Add(Counter::kKernelLaunches);
  return launches.size() == 1 ? lane_.stream->Launch(program, launches[0])
                              : lane_.stream->LaunchTogether(program, launches);
}

void Queue::EndStep(Clock::duration duration) {
  if (std::exchange(step_has_launched_, false) && !runs_behind_) work_.time += duration;
}

void Queue::BookWork() { lane_.account->AddWork(lane_.position, std::exchange(work_, {})); }

bool Queue::LegIsFull() const {
  return leg_.launches >= kLegLaunches || leg_.work >= kLegWork ||
         leg_.idle_bytes > lane_.engine.pool().limit_bytes() / kLegMemoryDivisor;
}

Pause Queue::Throttle() {
  if (!runs_behind_) return std::nullopt;
  if (LegIsFull()) Submit();
  Collect();
  if (submitted_.size() <= 1) return std::nullopt;
  if (lane_.engine.residency()->contested()) Yield();
  return submitted_.empty() ? kernels::Fence() : *submitted_.front().fence;
}

Pause Queue::AwaitTurn() {
  if (!runs_behind_ || pass_ != nullptr) return std::nullopt;
  if (next_pass_ == nullptr) next_pass_ = lane_.engine.pacer()->Ask(lane_.tenant, &lane_);
  if (!next_pass_->admitted.passed()) return next_pass_->admitted;
  pass_ = std::move(next_pass_);
  return std::nullopt;
}

void Queue::Submit() {
  SendWrites();
  Pacer::Pass pass = std::move(pass_);
  Collect();
  const bool has_kernels = runs_behind_ && (leg_.launches > 0 || !submitted_.empty());
  if (!reads_.empty() && !(has_kernels && IsLarge(reads_))) SendReads();
  if (!std::exchange(unsubmitted_, false)) return;
  const Clock::time_point submitted = runs_behind_ ? Clock::now() : Clock::time_point();
  const kernels::Fence finished = lane_.stream->Submit();
  if (!runs_behind_) return status_.Update(finished.status());
  if (!leg_.fence) leg_.fence = kernels::Fence::Pending();
  // A step that had to wait for memory has given up its pass.
  if (pass == nullptr && leg_.launches > 0)
    pass = lane_.engine.pacer()->Demand(lane_.tenant, &lane_);
  if (const auto profile = leg_.span ? lane_.account->profile() : nullptr) {
    profile->AddAt(finished, *std::move(leg_.span));
  }
  // Not left to this batch's thread, which may be waiting for that very memory.
  finished.Then([finished, fence = *leg_.fence, used = std::move(leg_.used), &lane = lane_,
                 submitted, has_kernels = leg_.launches > 0, status = status_,
                 pass = std::move(pass)]() mutable {
    pass.reset();
    ChargeForLeg(lane, submitted, has_kernels);
    used.clear();
    lane.engine.pool().Stir();
    status.Update(finished.status());
    fence.Signal(std::move(status));
  });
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
  while (!submitted_.empty() && submitted_.front().fence->passed()) {
    status_.Update(submitted_.front().fence->status());
    submitted_.erase(submitted_.begin());
  }
}

}  // namespace tensord::runtime
