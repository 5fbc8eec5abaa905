#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/access.h"
#include "server/runtime/runtime.h"

namespace tensord::rpc {

// The daemon's two listeners: gRPC and metrics.
class Server {
 public:
  struct Options {
    // HOST:PORT, with a numeric host. Port 0 picks one.
    std::string address;
    std::string metrics_address;
    std::vector<Grant> grants;
    // PEM text. With none, it serves plaintext.
    std::string tls_certificate;
    std::string tls_key;
    bool optimize = true;
  };

  // The runtime must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(runtime::Runtime& runtime,
                                                       const Options& options);
  virtual ~Server() = default;

  virtual int port() const = 0;
  virtual int metrics_port() const = 0;

  // Reports "not serving", refuses new work with `why` and waits for the rest. False if time ran
  // out.
  virtual bool Drain(const absl::Status& why, std::chrono::milliseconds patience) = 0;
  // Closes the gRPC port and its connections. Waits for any work that is still running.
  virtual void Stop() = 0;
};

}  // namespace tensord::rpc
