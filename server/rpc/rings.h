#pragma once

#include <grpcpp/server_context.h>

#include <functional>
#include <map>
#include <mutex>

#include "server/rpc/ring.h"
#include "server/runtime/session.h"

namespace tensord::rpc {

// The transfers through shared memory, each on a thread of its own. Thread-safe.
class Rings {
 public:
  explicit Rings(bool enabled) : enabled_(enabled) {}

  // Offers the call's client a ring, in the initial metadata. `transfer` runs once the client has
  // joined, and `done` in any case. False, and neither runs, if there is no ring to be had.
  bool Offer(grpc::CallbackServerContext& call, const runtime::Session& session,
             const kernels::Fence& stop, std::function<absl::Status(Ring&)> transfer,
             runtime::Done<absl::Status> done);

 private:
  // False if that would pass the tenant's limit.
  bool Count(const runtime::Tenant& tenant, int change);

  const bool enabled_;
  std::mutex mutex_;
  std::map<const runtime::Tenant*, int> counts_;
};

}  // namespace tensord::rpc
