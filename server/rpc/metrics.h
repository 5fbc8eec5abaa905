#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/runtime/runtime.h"

namespace tensord::rpc {

// What Prometheus scrapes. No label holds a client's text. Thread-safe.
class Metrics {
 public:
  enum class Outcome : uint8_t { kOk, kFailed, kRefused };

  explicit Metrics(const runtime::Runtime& runtime);
  ~Metrics();

  // Starts serving /metrics, and returns the port.
  absl::StatusOr<int> Serve(const std::string& address);

  void CountBatch(Outcome outcome, runtime::Clock::duration latency,
                  runtime::Clock::duration queued);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace tensord::rpc
