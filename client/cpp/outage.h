// A connection that breaks, and how long a wait bears with that.
#pragma once

#include <chrono>
#include <mutex>
#include <optional>

#include "client/cpp/connection.h"
#include "tensord/error.h"

namespace tensord::client {

// A call failed because its connection did, so it is worth repeating.
class Cut : public Error {
 public:
  explicit Cut(const Error& error) : Error(error) {}
};

// From when a session's stream breaks until another has taken over. Thread-safe.
class Outage {
 public:
  void Begin(const Error& cause);
  void End();
  // Of the last attempt's failure, while it lasts.
  std::optional<Error> cause() const;

 private:
  mutable std::mutex mutex_;
  std::optional<Error> cause_;
};

// The time that one wait has lost to a daemon out of reach, since it last got anywhere.
class Patience {
 public:
  static constexpr std::chrono::milliseconds kTick{100};

  Patience(const Outage& outage, std::chrono::milliseconds timeout)
      : outage_(outage), timeout_(timeout) {}

  void Renew();
  // For a wait to ask at least once a tick.
  bool HasRunOut();
  // Before a call is repeated. Throws once it has run out.
  void Pause(const Error& cause, Deadline deadline);
  // Once it has run out.
  Error error() const;

 private:
  bool Spend(const Error& cause);

  const Outage& outage_;
  const std::chrono::milliseconds timeout_;
  Clock::duration lost_{};
  Clock::time_point ticked_ = Clock::now();
  std::optional<Error> cause_;
};

}  // namespace tensord::client
