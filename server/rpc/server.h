#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/names/registry.h"
#include "server/rpc/access.h"
#include "server/runtime/runtime.h"

namespace tensord::rpc {

// The daemon's two listeners: gRPC and metrics.
class Server {
 public:
  struct Options {
    // HOST:PORT, with a numeric host. Port 0 picks one. The first may be unix:PATH.
    std::string address;
    std::string metrics_address;
    std::vector<Grant> grants;
    Certificates certificates;
    bool optimize = true;
    bool shared_memory = true;
  };

  // The runtime and the names must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(runtime::Runtime& runtime,
                                                       names::Registry& names,
                                                       const Options& options);
  virtual ~Server() = default;

  virtual int port() const = 0;
  virtual int metrics_port() const = 0;

  // Ends the calls of the tokens that are gone. Each certificate must be empty if it was at first.
  virtual void SetAccess(std::vector<Grant> grants, const Certificates& certificates) = 0;

  // Reports "not serving", refuses new work with `why` and waits for the rest. False if time ran
  // out.
  virtual bool Drain(const absl::Status& why, std::chrono::milliseconds patience) = 0;
  // Closes the gRPC port and its connections. Waits for any work that is still running.
  virtual void Stop() = 0;
};

}  // namespace tensord::rpc
