#include "server/runtime/runtime.h"

#include <fmt/format.h>
#include <sys/random.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "kernels/ir/check.h"
#include "server/runtime/limits.h"

namespace tensord::runtime {
namespace {

constexpr auto kHousekeepingPeriod = std::chrono::milliseconds(100);
// Long enough to span the pauses of a loop, short enough that an idle daemon soon shrinks.
constexpr auto kSpareMemoryLife = std::chrono::seconds(5);

}  // namespace

std::string RandomSecret() {
  char bytes[16];
  TENSORD_CHECK(getentropy(bytes, sizeof bytes) == 0);
  return absl::BytesToHexString({bytes, sizeof bytes});
}

Runtime::Runtime(const Options& options, std::unique_ptr<kernels::ThreadPool> workers,
                 Hardware hardware)
    : options_(options),
      totals_(std::make_shared<Account>(hardware.devices.size())),
      workers_(std::move(workers)),
      machine_(std::move(hardware), workers_->size()),
      housekeeper_([this] { KeepHouse(); }) {
  machine_.lost().Then([this] {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, lease] : leases_) {
      workers_->Post([session = lease.session] { session->AbandonUploads(); });
    }
  });
}

Runtime::~Runtime() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  housekeeper_.join();
  // The workers' last tasks hold sessions, and those hold the devices' buffers.
  workers_.reset();
  leases_.clear();
}

Tenant& Runtime::Enrol(const std::string& name, const Tenant::Terms& terms) {
  const std::lock_guard lock(mutex_);
  Tenant& tenant = tenants_.try_emplace(name, name, totals_).first->second;
  tenant.SetTerms(terms);
  slots_.Enrol(tenant);
  return tenant;
}

void Runtime::Expel(const Tenant& tenant) {
  const std::lock_guard lock(mutex_);
  slots_.Expel(tenant);
  absl::erase_if(leases_, [&](const auto& entry) {
    Session& session = *entry.second.session;
    if (&session.tenant() != &tenant) return false;
    session.Close([] {});
    return true;
  });
}

std::vector<const Tenant*> Runtime::tenants() const {
  const std::lock_guard lock(mutex_);
  std::vector<const Tenant*> tenants;
  tenants.reserve(tenants_.size());
  for (const auto& [name, tenant] : tenants_) tenants.push_back(&tenant);
  return tenants;
}

absl::StatusOr<Runtime::Opened> Runtime::Open(Tenant& tenant, std::chrono::milliseconds lease,
                                              std::string_view device, bool tf32) {
  if (lease.count() == 0) lease = options_.default_lease;
  if (lease.count() < 0 || lease > kMaxLease) {
    return absl::InvalidArgumentError(
        fmt::format("a lease may be at most {} ms, which is one day", kMaxLease.count()));
  }
  // Under the lock, so that sessions which open together see each other's load.
  const std::lock_guard lock(mutex_);
  const auto home = machine_.Choose(device);
  if (!home.ok()) return home.status();
  const auto slot = slots_.Take(tenant);
  if (!slot.ok()) return slot.status();
  auto session =
      std::make_shared<Session>(Setting{machine_, *home, tf32}, *workers_, poller_, tenant,
                                options_.predictor ? options_.predictor() : nullptr);
  Opened opened = {RandomSecret(), lease, session->device()};
  const kernels::DeviceInfo& automatic = machine_[machine_.AutomaticFor(*home)].info();
  if (automatic.is_accelerator) opened.auto_gpu = automatic.name;
  leases_.emplace(opened.id, Lease{std::move(session), lease, 0, Clock::now() + lease, *slot,
                                   ++sessions_opened_});
  return opened;
}

Runtime::Leases::iterator Runtime::Find(const Tenant& tenant, const std::string& id) {
  const auto found = leases_.find(id);
  return found != leases_.end() && &found->second.session->tenant() == &tenant ? found
                                                                               : leases_.end();
}

absl::StatusOr<Runtime::Held> Runtime::Hold(const Tenant& tenant, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = Find(tenant, id);
  if (found == leases_.end()) return SessionLost();
  ++found->second.holders;
  found->second.session->account().is_away = false;
  return Held{found->second.session, {this, [id](Runtime* self) { self->LetGo(id); }}};
}

void Runtime::LetGo(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = leases_.find(id);
  if (found == leases_.end()) return;
  found->second.session->account().is_away = --found->second.holders == 0;
  found->second.end = Clock::now() + found->second.length;
}

std::shared_ptr<Session> Runtime::OpenAnonymous(Tenant& tenant) {
  return std::make_shared<Session>(Setting{machine_, *machine_.Choose({})}, *workers_, poller_,
                                   tenant);
}

void Runtime::Close(const Tenant& tenant, const std::string& id, Done<absl::Status> done) {
  std::unique_lock lock(mutex_);
  if (const auto found = Find(tenant, id); found != leases_.end()) {
    const auto lease = leases_.extract(found);
    return lease.mapped().session->Close([done = std::move(done)] { done(absl::OkStatus()); });
  }
  lock.unlock();
  done(SessionLost());
}

void Runtime::Kill(uint64_t number, Done<bool> done) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      leases_, [&](const auto& entry) { return entry.second.number == number; });
  if (found == leases_.end()) {
    lock.unlock();
    return done(false);
  }
  const auto lease = leases_.extract(found);
  lease.mapped().session->Close([done = std::move(done)] { done(true); });
}

Stats Runtime::stats() const {
  Stats stats = totals_->Read().counters;
  stats.merge(machine_.stats());
  const std::lock_guard lock(mutex_);
  stats["sessions"] = std::ssize(leases_);
  return stats;
}

std::vector<std::shared_ptr<Session>> Runtime::SessionsOf(const Tenant* tenant) const {
  std::vector<std::shared_ptr<Session>> sessions;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, lease] : leases_) {
    if (tenant == nullptr || &lease.session->tenant() == tenant) sessions.push_back(lease.session);
  }
  return sessions;
}

std::vector<Runtime::Listed> Runtime::ListSessions() const {
  std::vector<Listed> sessions;
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  for (const auto& [id, lease] : leases_) {
    sessions.push_back({lease.session, lease.number, now - lease.start});
    if (lease.holders == 0) sessions.back().lease_left = std::max(lease.end, now) - now;
  }
  return sessions;
}

void Runtime::KeepHouse() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kHousekeepingPeriod, [&] { return stopping_; })) {
    const Clock::time_point now = Clock::now();
    std::vector<std::shared_ptr<Session>> expired;
    absl::erase_if(leases_, [&](const auto& entry) {
      const Lease& lease = entry.second;
      if (lease.holders > 0 || lease.end > now) return false;
      expired.push_back(lease.session);
      return true;
    });
    lock.unlock();
    for (const auto& session : expired) session->Close([] {});
    workers_->Review();
    machine_.Trim(now - kSpareMemoryLife);
    lock.lock();
  }
}

}  // namespace tensord::runtime
