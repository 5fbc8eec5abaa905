#include "server/rpc/gate.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <utility>

#include "absl/strings/match.h"

namespace tensord::rpc {

Gate::Gate(std::string_view token, const Caller& caller) : token_(Hash(token)), caller_(caller) {}

Gate::Digest Gate::Hash(std::string_view text) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

absl::Status Gate::Authenticate(const grpc::CallbackServerContext& context) const {
  constexpr std::string_view kScheme = "Bearer ";
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end() ||
      !absl::StartsWithIgnoreCase({found->second.data(), found->second.size()}, kScheme.data())) {
    return absl::UnauthenticatedError(
        "no token: send \"authorization: Bearer TOKEN\", or set TENSORD_TOKEN for an SDK");
  }
  const std::string_view value(found->second.data(), found->second.size());
  const Digest given = Hash(value.substr(kScheme.size()));
  if (CRYPTO_memcmp(given.data(), token_.data(), given.size()) != 0) {
    return absl::UnauthenticatedError("wrong token: it is not the one that this daemon has");
  }
  return absl::OkStatus();
}

absl::StatusOr<Gate::Ticket> Gate::Admit(const grpc::CallbackServerContext& context,
                                         OnDrain on_drain) {
  if (absl::Status status = Authenticate(context); !status.ok()) return status;
  const std::lock_guard lock(mutex_);
  if (!refusal_.ok()) return refusal_;
  const auto call = running_.insert(running_.end(), std::move(on_drain));
  return Ticket(&caller_, [this, call](const Caller* /*caller*/) {
    const std::lock_guard leaving(mutex_);
    running_.erase(call);
    if (running_.empty()) idle_.notify_all();
  });
}

bool Gate::Drain(const absl::Status& why, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  refusal_ = why;
  const auto running = running_;
  lock.unlock();
  for (const auto& on_drain : running) {
    if (on_drain) on_drain(why);
  }
  lock.lock();
  return idle_.wait_until(lock, deadline, [&] { return running_.empty(); });
}

}  // namespace tensord::rpc
