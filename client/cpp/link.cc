#include "client/cpp/link.h"

#include <thread>

#include "client/cpp/reject.h"
#include "client/cpp/text.h"

namespace tensord::client {
namespace {

constexpr std::chrono::seconds kCloseTimeout(2);
constexpr int kCloseTries = 8;
constexpr std::chrono::milliseconds kClosePause(50);

DType DefaultFloat(const SessionOptions& options, const Config& config) {
  const DType dtype = options.dtype.value_or(config.dtype.value_or(DType::kFloat32));
  if (!IsFloating(dtype)) {
    Reject(ErrorKind::kType,
           "the default dtype must be float16, bfloat16, float32 or float64, not {}", Name(dtype));
  }
  return dtype;
}

v1::OpenSessionResponse OpenSession(const Connection& connection, const SessionOptions& options,
                                    const Config& config, Deadline deadline) {
  if (options.lease.count() < 0) Reject(ErrorKind::kValue, "the lease is negative");
  if (options.reconnect_timeout.count() <= 0) {
    Reject(ErrorKind::kValue, "the reconnect timeout must be positive");
  }
  const bool from_file = options.device.empty() && !config.device.empty();
  const std::string device = Normalize(from_file ? config.device : options.device);
  try {
    if (!IsAscii(device)) {
      Reject(ErrorKind::kValue, "{:?} is not ASCII, so it names no device", device);
    }
    v1::OpenSessionRequest request;
    request.set_lease_ms(options.lease.count());
    request.set_device(device);
    request.set_tf32(options.tf32);
    return connection.Call<v1::OpenSessionResponse>("OpenSession", request, deadline);
  } catch (const Error& error) {
    // The daemon refuses a lease with the same code.
    const bool about_device = error.code() == ErrorCode::kInvalidArgument &&
                              std::string_view(error.what()).find("device") != std::string::npos;
    if (!about_device) throw;
    if (from_file) config.Blame("device", error.what());
    Reject(ErrorKind::kValue, "{}", error.what());
  }
}

}  // namespace

Link::Link(const ConnectOptions& connect, const SessionOptions& options, const Config& config)
    : options(options),
      dtype(DefaultFloat(options, config)),
      connection(connect, config),
      opened(OpenSession(connection, options, config, After(connect.connect_timeout))) {}

void Link::Repeat(const std::function<void()>& attempt, Patience& patience,
                  Deadline deadline) const {
  for (std::optional<Error> cause = outage.cause();;) {
    fate.Check();
    if (cause) {
      patience.Pause(*cause, deadline);
      if (Clock::now() >= deadline) throw connection.Timeout();
      cause = outage.cause();
      if (cause) continue;
    }
    try {
      return attempt();
    } catch (const Cut& cut) {
      cause = cut;
    }
  }
}

// A daemon that cannot be told soon frees the session when its lease ends.
void Link::CloseSession() const noexcept {
  v1::CloseSessionRequest request;
  request.set_session(id());
  for (int tries = 0; tries < kCloseTries; ++tries) {
    try {
      connection.Call<v1::CloseSessionResponse>("CloseSession", request, After(kCloseTimeout));
      return;
    } catch (const Cut&) {
      std::this_thread::sleep_for(kClosePause);
    } catch (const Error&) {
      return;
    }
  }
}

}  // namespace tensord::client
