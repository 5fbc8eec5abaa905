#include "client/cpp/link.h"

#include "client/cpp/reject.h"
#include "client/cpp/text.h"

namespace tensord::client {
namespace {

constexpr std::chrono::seconds kCloseTimeout(2);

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

void Link::CloseSession() const noexcept {
  try {
    v1::CloseSessionRequest request;
    request.set_session(id());
    connection.Call<v1::CloseSessionResponse>("CloseSession", request, After(kCloseTimeout));
  } catch (const Error&) {
    // A daemon that cannot be told frees the session when its lease ends.
  }
}

}  // namespace tensord::client
