#include "server/rpc/tls.h"

#include <grpcpp/version_info.h>

#include <utility>

namespace tensord::rpc {

TlsCredentials::TlsCredentials(const Certificates& first)
    :
#if GRPC_CPP_VERSION_MINOR >= 64
      grpc::ServerCredentials(nullptr),
#endif
      is_mutual_(!first.client_ca.empty()),
      next_(first) {
}

void TlsCredentials::Replace(const Certificates& next) {
  const std::lock_guard lock(mutex_);
  next_ = next;
}

// gRPC asks before each handshake.
grpc_ssl_certificate_config_reload_status TlsCredentials::Fetch(
    void* self, grpc_ssl_server_certificate_config** config) {
  auto& credentials = *static_cast<TlsCredentials*>(self);
  const std::lock_guard lock(credentials.mutex_);
  const auto next = std::exchange(credentials.next_, std::nullopt);
  if (!next) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  const grpc_ssl_pem_key_cert_pair pair = {next->key.c_str(), next->chain.c_str()};
  // gRPC wants authorities even where it asks no client for a certificate.
  const std::string& roots = credentials.is_mutual_ ? next->client_ca : next->chain;
  *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

int TlsCredentials::AddPortToServer(const std::string& address, grpc_server* server) {
  grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config_fetcher(
          is_mutual_ ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                     : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
          Fetch, this));
  const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
  grpc_server_credentials_release(credentials);
  return port;
}

}  // namespace tensord::rpc
