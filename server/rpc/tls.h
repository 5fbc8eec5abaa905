// Serving TLS with certificates that may be replaced.
#pragma once

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <mutex>
#include <optional>
#include <string>

#include "server/rpc/access.h"

namespace tensord::rpc {

// gRPC's own credentials either never change, or follow their files with no check and no word of a
// failure. It must outlive the server. Thread-safe.
class TlsCredentials final : public grpc::ServerCredentials {
 public:
  // With a client CA, every client must have a certificate.
  explicit TlsCredentials(const Certificates& first);

  // For the connections that come from now on.
  void Replace(const Certificates& next);

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config);

  int AddPortToServer(const std::string& address, grpc_server* server) override;
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

  const bool is_mutual_;
  std::mutex mutex_;
  // Until gRPC has fetched them.
  std::optional<Certificates> next_;
};

}  // namespace tensord::rpc
