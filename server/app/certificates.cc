#include "server/app/certificates.h"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <fstream>
#include <memory>
#include <sstream>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace tensord::app {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// A setting's file.
class PemFile {
 public:
  PemFile(std::string_view setting, const std::string& path) : setting_(setting), path_(path) {
    std::ostringstream contents;
    contents << std::ifstream(path).rdbuf();
    text_ = contents.str();
  }

  const std::string& text() const { return text_; }

  absl::Status Refuse(std::string_view problem) const {
    return absl::InvalidArgumentError(fmt::format(
        "{}: {} {}", setting_, path_, text_.empty() ? "is missing, unreadable or empty" : problem));
  }

  // At least one.
  absl::StatusOr<std::vector<Owned<X509>>> Certificates() const {
    std::vector<Owned<X509>> certificates;
    const Owned<BIO> input = Open();
    while (X509* next = PEM_read_bio_X509_AUX(input.get(), nullptr, NoPassphrase, nullptr)) {
      certificates.emplace_back(next, X509_free);
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
      return Refuse("holds a certificate that is damaged or cut short");
    }
    if (certificates.empty()) return Refuse("holds no PEM certificate");
    return certificates;
  }

  // Null if there is none.
  Owned<EVP_PKEY> Key() const {
    return {PEM_read_bio_PrivateKey(Open().get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free};
  }

 private:
  // OpenSSL would ask at the terminal.
  static int NoPassphrase(char* /*text*/, int /*size*/, int /*writing*/, void* /*data*/) {
    return -1;
  }

  Owned<BIO> Open() const { return {BIO_new_mem_buf(text_.c_str(), -1), BIO_free_all}; }

  std::string_view setting_;
  std::string path_;
  std::string text_;
};

absl::Status CheckIdentity(const PemFile& chain_file, const PemFile& key_file) {
  const auto chain = chain_file.Certificates();
  if (!chain.ok()) return chain.status();
  X509* own = chain->front().get();
  if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0) return chain_file.Refuse("has expired");
  const Owned<SSL_CTX> trial(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  for (const Owned<X509>& certificate : *chain) {
    if ((certificate.get() == own ? SSL_CTX_use_certificate(trial.get(), own)
                                  : SSL_CTX_add1_chain_cert(trial.get(), certificate.get())) != 1) {
      return chain_file.Refuse("has a key or a signature that is too weak for OpenSSL here");
    }
  }
  const Owned<EVP_PKEY> key = key_file.Key();
  if (key == nullptr) return key_file.Refuse("holds no PEM private key without a passphrase");
  if (X509_check_private_key(own, key.get()) != 1) {
    return key_file.Refuse("is not the key of the first certificate in tls-cert");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<rpc::Certificates> ReadCertificates(const Config& config) {
  if (config.tls_cert.empty()) return rpc::Certificates();
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  const PemFile chain("tls-cert", config.tls_cert);
  const PemFile key("tls-key", config.tls_key);
  const PemFile client_ca("tls-client-ca", config.tls_client_ca);
  absl::Status status = CheckIdentity(chain, key);
  if (!config.tls_client_ca.empty()) status.Update(client_ca.Certificates().status());
  if (!status.ok()) return status;
  return rpc::Certificates{chain.text(), key.text(), client_ca.text()};
}

}  // namespace tensord::app
