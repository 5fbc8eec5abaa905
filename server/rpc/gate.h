#pragma once

#include <grpcpp/server_context.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/access.h"

namespace tensord::rpc {

// What every call but health passes through: it checks the token, and knows which calls a drain
// must wait for and which a revocation must end. Thread-safe.
class Gate {
 public:
  // The call counts as running for as long as this lives.
  using Ticket = std::shared_ptr<const Caller>;

  using OnDrain = std::function<void(const absl::Status& why)>;

  // Replaces the tokens. A running call whose token no longer stands for the same caller is
  // cancelled, and its client gets UNAUTHENTICATED.
  void SetGrants(std::vector<Grant> grants);

  // Authenticates, and refuses during a drain. A call that would not end by itself passes
  // `on_drain`, which may still be called just after the ticket is dropped.
  absl::StatusOr<Ticket> Admit(const grpc::CallbackServerContext& context,
                               OnDrain on_drain = nullptr);
  // For a call that a drain neither refuses nor waits for.
  absl::StatusOr<Ticket> Authenticate(const grpc::CallbackServerContext& context);

  // Refuses calls with `why` from now on. False if some are still running at the deadline.
  bool Drain(const absl::Status& why, std::chrono::steady_clock::time_point deadline);

 private:
  struct Running {
    Grant grant;
    grpc_call* call;
    bool is_awaited;
    OnDrain on_drain;
  };

  absl::StatusOr<Ticket> Enter(const grpc::CallbackServerContext& context, bool is_awaited,
                               OnDrain on_drain);
  // With the mutex held. It takes the same time whatever was guessed.
  const Grant* Find(const TokenHash& token) const;

  std::mutex mutex_;
  std::condition_variable left_;
  std::vector<Grant> grants_;
  absl::Status refusal_;
  std::list<Running> running_;
};

}  // namespace tensord::rpc
