#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/thread_pool.h"
#include "server/names/shelf.h"

namespace tensord::names {

// Every tenant's published tensors and programs. Changes run on threads of its own, in order for
// each tenant, and call `done` there. Thread-safe. The runtime must outlive it.
class Registry {
 public:
  Registry(runtime::Runtime& runtime, std::optional<StateDirectory> directory, ProgramCodec codec);

  // Starts to load the tenant's files, unless it has done that. Its changes wait for it.
  void Restore(runtime::Tenant& tenant);
  // Drops its names from memory and refuses its changes, until it is restored. Its files stay.
  void Expel(const runtime::Tenant& tenant);
  // Blocks until all that has been started is done.
  void Settle() const;

  void Publish(runtime::Tenant& tenant, Submission submission,
               const runtime::Done<absl::StatusOr<VersionPtr>>& done);
  // Fails with kNotFound if there is no such name.
  void Delete(runtime::Tenant& tenant, std::string name, const runtime::Done<absl::Status>& done);

  // One that is loaded. With no owner, the reader's own. What the reader may not see is kNotFound,
  // as what does not exist is.
  absl::StatusOr<VersionPtr> Find(const runtime::Tenant& reader, std::string_view owner,
                                  std::string_view name) const;
  // As Shelf::List, in the order of the owners.
  bool List(const runtime::Tenant& reader, std::string_view after_owner,
            std::string_view after_name, absl::FunctionRef<bool(const Version&)> visit) const;

 private:
  // A tenant takes one at most, so a few large files do not hold up the rest.
  static constexpr int kThreads = 4;
  static constexpr int kMaxWaitingChanges = 1024;

  struct Line {
    std::unique_ptr<Shelf> shelf;
    // The end of its last job.
    kernels::Fence last;
    std::atomic<int> waiting = 0;
    bool is_expelled = false;
  };

  // Fails if too many wait, or the tenant is expelled.
  absl::Status Change(runtime::Tenant& tenant, std::function<void(Shelf&)> job);
  // These two with the mutex held.
  Line& LineOf(runtime::Tenant& tenant);
  void Enqueue(Line& line, std::function<void(Shelf&)> job);

  runtime::Runtime& runtime_;
  const std::optional<StateDirectory> directory_;
  const ProgramCodec codec_;

  mutable std::mutex mutex_;
  // By tenant. None is ever removed.
  std::map<std::string, Line, std::less<>> lines_;
  kernels::ThreadPool threads_{kThreads};
};

}  // namespace tensord::names
