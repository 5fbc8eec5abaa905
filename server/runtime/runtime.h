#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/thread_pool.h"
#include "server/runtime/engine.h"
#include "server/runtime/session.h"

namespace tensord::runtime {

// The daemon's sessions and their leases. Thread-safe. Every call into a session must have had its
// answer before this is destroyed.
class Runtime {
 public:
  struct Options {
    int threads = 1;
    int64_t memory_limit_bytes = 0;
    std::chrono::milliseconds default_lease{};
    int max_sessions = 0;
  };

  struct Opened {
    std::string id;
    std::chrono::milliseconds lease;
  };

  using DeviceFactory = std::function<std::unique_ptr<kernels::Device>(kernels::ThreadPool&)>;

  Runtime(const Options& options, const DeviceFactory& create_device);
  ~Runtime();

  // A lease of 0 takes the default.
  absl::StatusOr<Opened> Open(std::chrono::milliseconds lease);
  // The session's lease starts anew once the last pointer from here is dropped.
  absl::StatusOr<std::shared_ptr<Session>> Hold(const std::string& id);
  // A session with no name, which ends with its last pointer.
  std::shared_ptr<Session> OpenAnonymous();
  void Close(const std::string& id, Done<absl::Status> done);

  const Options& options() const { return options_; }
  const kernels::DeviceInfo& device() const { return engine_->device().info(); }
  // The totals of all sessions, past and present.
  Stats stats() const;

 private:
  struct Lease {
    std::shared_ptr<Session> session;
    std::chrono::milliseconds length;
    int holders = 0;
    Clock::time_point end;
  };

  void LetGo(const std::string& id);
  void KeepHouse();

  const Options options_;
  const std::shared_ptr<Account> totals_ = std::make_shared<Account>();
  std::unique_ptr<kernels::ThreadPool> workers_;
  std::unique_ptr<Engine> engine_;

  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, Lease> leases_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread housekeeper_;
};

// 128 bits from the system's generator, in hexadecimal.
std::string RandomSecret();

}  // namespace tensord::runtime
