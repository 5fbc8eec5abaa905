#include "server/rpc/gate.h"

#include <grpc/grpc.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"

namespace tensord::rpc {
namespace {

// Empty if there is none.
std::string_view BearerToken(const grpc::CallbackServerContext& context) {
  constexpr std::string_view kScheme = "Bearer ";
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return {};
  const std::string_view value(found->second.data(), found->second.size());
  if (!absl::StartsWithIgnoreCase({value.data(), value.size()}, kScheme.data())) return {};
  return value.substr(kScheme.size());
}

}  // namespace

TokenHash HashToken(std::string_view token) {
  TokenHash hash;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), hash.data());
  return hash;
}

void Gate::SetGrants(std::vector<Grant> grants) {
  std::vector<grpc_call*> revoked;
  {
    const std::lock_guard lock(mutex_);
    grants_ = std::move(grants);
    for (const Running& running : running_) {
      const Caller& before = running.grant.caller;
      const Grant* now = Find(running.grant.token);
      if (now == nullptr || &now->caller.tenant != &before.tenant ||
          now->caller.is_admin != before.is_admin) {
        grpc_call_ref(running.call);
        revoked.push_back(running.call);
      }
    }
  }
  // Unlike a reactor's Finish, this does not wait for a client that has stopped reading.
  for (grpc_call* call : revoked) {
    grpc_call_cancel_with_status(call, GRPC_STATUS_UNAUTHENTICATED, "the token was revoked",
                                 nullptr);
    grpc_call_unref(call);
  }
}

absl::StatusOr<Gate::Ticket> Gate::Admit(const grpc::CallbackServerContext& context,
                                         OnDrain on_drain) {
  return Enter(context, /*is_awaited=*/true, std::move(on_drain));
}

absl::StatusOr<Gate::Ticket> Gate::Authenticate(const grpc::CallbackServerContext& context) {
  return Enter(context, /*is_awaited=*/false, nullptr);
}

absl::StatusOr<Gate::Ticket> Gate::Enter(const grpc::CallbackServerContext& context,
                                         bool is_awaited, OnDrain on_drain) {
  const std::string_view token = BearerToken(context);
  if (token.empty()) {
    return absl::UnauthenticatedError(
        "no token: send \"authorization: Bearer TOKEN\", or set TENSORD_TOKEN for an SDK");
  }
  const TokenHash hash = HashToken(token);
  grpc_call* call = const_cast<grpc::CallbackServerContext&>(context).c_call();

  const std::lock_guard lock(mutex_);
  const Grant* grant = Find(hash);
  if (grant == nullptr) {
    return absl::UnauthenticatedError("wrong token: it is not one that this daemon has");
  }
  if (is_awaited && !refusal_.ok()) return refusal_;
  grpc_call_ref(call);
  const auto entry =
      running_.insert(running_.end(), {*grant, call, is_awaited, std::move(on_drain)});
  return Ticket(&entry->grant.caller, [this, entry, call](const Caller* /*caller*/) {
    {
      const std::lock_guard leaving(mutex_);
      running_.erase(entry);
      left_.notify_all();
    }
    grpc_call_unref(call);
  });
}

const Grant* Gate::Find(const TokenHash& token) const {
  const Grant* found = nullptr;
  for (const Grant& grant : grants_) {
    if (CRYPTO_memcmp(token.data(), grant.token.data(), token.size()) == 0) found = &grant;
  }
  return found;
}

bool Gate::Drain(const absl::Status& why, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  refusal_ = why;
  const auto calls = running_;
  lock.unlock();
  for (const Running& running : calls) {
    if (running.on_drain) running.on_drain(why);
  }
  lock.lock();
  return left_.wait_until(lock, deadline,
                          [&] { return std::ranges::none_of(running_, &Running::is_awaited); });
}

}  // namespace tensord::rpc
