#include "server/runtime/mover.h"

#include <utility>

#include "server/runtime/profile.h"

namespace tensord::runtime {
namespace {

absl::Status Enqueue(const Mover::Order& order, const kernels::Device& device,
                     kernels::Stream& stream) {
  if (absl::Status status = order.to->Fill(); !status.ok() || order.bytes == 0) return status;
  const bool inward = order.from->is_on_host();
  order.account->AddCrossing(inward, order.bytes);
  const kernels::MemoryRange from = {order.from->memory(), order.first_byte};
  const kernels::MemoryRange to = {order.to->memory()};
  if (device.Reaches(inward ? from.memory : to.memory)) return stream.Copy(from, to, order.bytes);
  const auto size = static_cast<size_t>(order.bytes);
  if (inward) {
    const kernels::Outbound piece = {{from.memory.host_address() + order.first_byte, size}, to};
    return stream.Write({&piece, 1});
  }
  const kernels::Inbound piece = {{to.memory.host_address(), size}, from};
  return stream.Read({&piece, 1});
}

}  // namespace

Mover::Mover(kernels::Device& accelerator, BufferPool& pool)
    : accelerator_(accelerator),
      pool_(pool),
      in_{accelerator.CreateStream(kernels::Purpose::kUpload)},
      out_{accelerator.CreateStream(kernels::Purpose::kDownload)} {}

Mover::~Mover() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [&] { return under_way_ == 0; });
  pool_.Stir();
}

kernels::Fence Mover::Move(Order order) {
  std::unique_lock lock(mutex_);
  ++under_way_;
  lock.unlock();
  kernels::Fence done = kernels::Fence::Pending();
  Direction& direction = order.to->is_on_host() ? out_ : in_;
  const kernels::Fence after = std::move(order.after);
  after.Then([this, &direction, done, shared = std::make_shared<Order>(std::move(order))] {
    direction.thread.Post([=, this, &direction] { Start(shared, *direction.stream, done); });
  });
  return done;
}

void Mover::Start(std::shared_ptr<Order> order, kernels::Stream& stream,
                  const kernels::Fence& done) {
  const Clock::time_point start = Clock::now();
  absl::Status status = Enqueue(*order, accelerator_, stream);
  const kernels::Fence copied = stream.Submit();
  ProfileCopy(*order->account, copied, order->to->is_on_host() ? "spill" : "load", order->bytes,
              start);
  copied.Then([this, order = std::move(order), copied, done, status]() mutable {
    status.Update(copied.status());
    *order = {};
    done.Signal(std::move(status));
    pool_.Stir();
    const std::lock_guard lock(mutex_);
    if (--under_way_ == 0) idle_.notify_all();
  });
}

kernels::Fence Mover::Relay(const kernels::Fence& fence) {
  kernels::Fence relayed = kernels::Fence::Pending();
  fence.Then([this, relayed] { relay_.Post([relayed] { relayed.Signal(); }); });
  return relayed;
}

}  // namespace tensord::runtime
