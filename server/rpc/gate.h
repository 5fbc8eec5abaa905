#pragma once

#include <grpcpp/server_context.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/runtime/tenant.h"

namespace tensord::rpc {

// Whom a token stands for.
struct Caller {
  runtime::Tenant& tenant;
  bool is_admin;
};

// What every call but health passes through: it checks the token, and knows which calls a drain
// must wait for. Thread-safe.
class Gate {
 public:
  // The call counts as running for as long as this lives.
  using Ticket = std::shared_ptr<const Caller>;

  using OnDrain = std::function<void(const absl::Status& why)>;

  Gate(std::string_view token, const Caller& caller);

  absl::Status Authenticate(const grpc::CallbackServerContext& context) const;
  // Authenticates, and refuses during a drain. A call that would not end by itself passes
  // `on_drain`, which may still be called just after the ticket is dropped.
  absl::StatusOr<Ticket> Admit(const grpc::CallbackServerContext& context,
                               OnDrain on_drain = nullptr);

  // Refuses calls with `why` from now on. False if some are still running at the deadline.
  bool Drain(const absl::Status& why, std::chrono::steady_clock::time_point deadline);

 private:
  using Digest = std::array<unsigned char, 32>;

  static Digest Hash(std::string_view text);

  // Comparing digests takes the same time whatever was guessed.
  const Digest token_;
  const Caller caller_;

  std::mutex mutex_;
  std::condition_variable idle_;
  absl::Status refusal_;
  std::list<OnDrain> running_;
};

}  // namespace tensord::rpc
