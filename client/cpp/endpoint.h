#pragma once

#include <string>

#include "client/cpp/config.h"
#include "tensord/daemon.h"

namespace tensord::client {

// Where a daemon is and how to talk to it, with the defaults of `ConnectOptions` filled in.
struct Endpoint {
  explicit Endpoint(const ConnectOptions& options, const Config& config = Config::Load());

  // HOST:PORT, with `localhost` as 127.0.0.1, or unix:PATH, with no links.
  std::string address;
  // The same as gRPC spells it.
  std::string target;
  // The host as it was given, which its certificate must name.
  std::string host;
  // It is on this machine.
  bool loopback = false;
  bool tls = false;
  // Empty for the system's.
  std::string root_certificates;
  // Empty for none.
  std::string client_certificate;
  std::string client_key;
  // Empty if none was found.
  std::string token;
};

}  // namespace tensord::client
