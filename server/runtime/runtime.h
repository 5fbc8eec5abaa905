#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/thread_pool.h"
#include "server/runtime/machine.h"
#include "server/runtime/session.h"
#include "server/runtime/session_slots.h"
#include "server/runtime/tenant.h"

namespace tensord::runtime {

// The daemon's tenants, their sessions and the sessions' leases. Thread-safe. Every call into a
// session must have had its answer before this is destroyed.
class Runtime {
 public:
  struct Options {
    std::chrono::milliseconds default_lease{};
    int max_sessions = 0;
    // Empty for no memory oracle.
    oracle::PredictorFactory predictor;
  };

  struct Opened {
    std::string id;
    std::chrono::milliseconds lease;
    std::string device;
    // The one that "auto" uses; empty if there is none.
    std::string auto_gpu;
  };

  struct Held {
    std::shared_ptr<Session> session;
    // The session's lease starts anew once the last of these is dropped.
    std::shared_ptr<void> lease;
  };

  // An open session, as the operator may know it.
  struct Listed {
    std::shared_ptr<Session> session;
    uint64_t number;
    Clock::duration age;
    // None while its client has a call open.
    std::optional<Clock::duration> lease_left;
  };

  // `workers` are the compute threads, which the CPU device shares.
  Runtime(const Options& options, std::unique_ptr<kernels::ThreadPool> workers, Hardware hardware);
  ~Runtime();

  // Finds the tenant or adds it, and sets its terms.
  Tenant& Enrol(const std::string& name, const Tenant::Terms& terms);
  // Closes its sessions, and opens none for it until it is enrolled again.
  void Expel(const Tenant& tenant);
  // By name, the expelled too.
  std::vector<const Tenant*> tenants() const;

  // A lease of 0 takes the default. The device is a wish, as Machine::Choose takes it.
  absl::StatusOr<Opened> Open(Tenant& tenant, std::chrono::milliseconds lease,
                              std::string_view device = {}, bool tf32 = false);
  // Another tenant's session is as lost as one that never was.
  absl::StatusOr<Held> Hold(const Tenant& tenant, const std::string& id);
  // A session with no name, which ends with its last pointer.
  std::shared_ptr<Session> OpenAnonymous(Tenant& tenant);
  void Close(const Tenant& tenant, const std::string& id, Done<absl::Status> done);
  // Whoever's it is. `done` is told whether there was one.
  void Kill(uint64_t number, Done<bool> done);

  const Options& options() const { return options_; }
  const Machine& machine() const { return machine_; }
  // The totals of all sessions, past and present.
  Stats stats() const;
  std::vector<Work> work() const { return totals_->Read().devices; }
  // The open ones: a tenant's, or with none everybody's.
  std::vector<std::shared_ptr<Session>> SessionsOf(const Tenant* tenant) const;
  std::vector<Listed> ListSessions() const;

 private:
  struct Lease {
    std::shared_ptr<Session> session;
    std::chrono::milliseconds length;
    int holders = 0;
    Clock::time_point end;
    SessionSlots::Slot slot;
    uint64_t number;
    Clock::time_point start = Clock::now();
  };

  using Leases = absl::flat_hash_map<std::string, Lease>;

  // With the mutex held.
  Leases::iterator Find(const Tenant& tenant, const std::string& id);
  void LetGo(const std::string& id);
  void KeepHouse();

  const Options options_;
  const std::shared_ptr<Account> totals_;
  // Under the mutex.
  std::map<std::string, Tenant> tenants_;
  std::unique_ptr<kernels::ThreadPool> workers_;
  Machine machine_;
  Poller poller_;

  mutable std::mutex mutex_;
  SessionSlots slots_{options_.max_sessions};
  Leases leases_;
  uint64_t sessions_opened_ = 0;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread housekeeper_;
};

// 128 bits from the system's generator, in hexadecimal.
std::string RandomSecret();

}  // namespace tensord::runtime
