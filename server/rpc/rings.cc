#include "server/rpc/rings.h"

#include <thread>
#include <utility>

namespace tensord::rpc {

bool Rings::Count(const runtime::Tenant& tenant, int change) {
  constexpr int kMostRingsPerTenant = 16;
  const std::lock_guard lock(mutex_);
  int& count = counts_[&tenant];
  if (count + change > kMostRingsPerTenant) return false;
  count += change;
  return true;
}

bool Rings::Offer(grpc::CallbackServerContext& call, const runtime::Session& session,
                  const kernels::Fence& stop, std::function<absl::Status(Ring&)> transfer,
                  runtime::Done<absl::Status> done) {
  constexpr int64_t kBytes = Ring::kSlots * Ring::kSlotBytes;
  const runtime::Tenant& tenant = session.tenant();
  // Chunks would do, so it takes none of the quota's headroom.
  if (!enabled_ || !tenant.quota().CheckRoom(runtime::Counter::kLiveBytes, kBytes).ok())
    return false;
  auto opened = Ring::Open(stop);
  if (!opened.ok() || !Count(tenant, 1)) return false;
  call.AddInitialMetadata("tensord-ring", (*opened)->offer());
  std::thread([this, &tenant, account = session.owner(), ring = *std::move(opened),
               transfer = std::move(transfer), done = std::move(done)]() mutable {
    absl::Status status = ring->Admit();
    // Its memory has no pages until now.
    if (status.ok()) status = tenant.quota().CheckRoom(runtime::Counter::kLiveBytes, kBytes);
    runtime::Charge charge(account, runtime::Counter::kQueuedBytes, status.ok() ? kBytes : 0);
    if (status.ok()) status = ring->HandOver();
    if (status.ok()) status = transfer(*ring);
    transfer = nullptr;
    ring.reset();
    charge = {};
    Count(tenant, -1);
    done(status);
  }).detach();
  return true;
}

}  // namespace tensord::rpc
