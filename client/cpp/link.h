#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "client/cpp/config.h"
#include "client/cpp/connection.h"
#include "client/cpp/fate.h"
#include "client/cpp/outage.h"
#include "tensord/session.h"

namespace tensord::client {

// An open session as the daemon knows it, and the way there. Thread-safe.
struct Link {
  Link(const ConnectOptions& connect, const SessionOptions& options, const Config& config);

  const std::string& id() const { return opened.session(); }
  const v1::Limits& limits() const { return opened.limits(); }

  // With no timeout, by the session's.
  Deadline DeadlineFor(std::optional<std::chrono::milliseconds> timeout = {}) const {
    return After(timeout ? timeout : options.timeout);
  }

  Patience NewPatience() const { return {outage, options.reconnect_timeout}; }
  // For what must get through as long as the session lasts.
  Patience EndlessPatience() const { return {outage, std::chrono::milliseconds::max()}; }

  // Until no `Cut` breaks it.
  void Repeat(const std::function<void()>& attempt, Patience& patience, Deadline deadline) const;

  // It is repeated after a cut, so the daemon may get it twice.
  template <typename Response>
  Response Call(std::string_view method, const google::protobuf::MessageLite& request,
                Deadline deadline, std::optional<Patience> patience = {}) {
    if (!patience) patience.emplace(NewPatience());
    Response response;
    Repeat([&] { response = connection.Call<Response>(method, request, deadline, &fate); },
           *patience, deadline);
    return response;
  }

  // Tells the daemon, whatever the fate.
  void CloseSession() const noexcept;

  const SessionOptions options;
  // The default for floats.
  const DType dtype;
  const Connection connection;
  const v1::OpenSessionResponse opened;
  Fate fate;
  Outage outage;
  std::atomic<uint64_t> round_trips = 0;
  std::atomic<bool> shares_memory = connection.is_local();
  std::atomic<bool> has_shared_memory = false;
  // Of the calls that must take effect once.
  std::atomic<uint64_t> last_call_id = 0;
};

}  // namespace tensord::client
