#include "client/cli/certificates.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <vector>

#include "client/cli/commands.h"

namespace tensord::cli {
namespace {

constexpr int kValidDays = 3650;

void Expect(bool succeeded) {
  if (succeeded) return;
  throw std::runtime_error(
      fmt::format("cannot make a certificate: {}", ERR_error_string(ERR_get_error(), nullptr)));
}

template <typename T>
std::shared_ptr<T> Own(T* made, auto free) {
  Expect(made != nullptr);
  return {made, free};
}

bool IsHostName(std::string_view host) {
  constexpr size_t kLongest = 253;
  if (host.starts_with("*.")) host.remove_prefix(2);
  return !host.empty() && host.size() <= kLongest && std::ranges::all_of(host, [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '.' || c == '_';
  });
}

std::string AlternativeName(const std::string& host) {
  for (in6_addr parsed; const int family : {AF_INET, AF_INET6}) {
    if (inet_pton(family, host.c_str(), &parsed) == 1) return "IP:" + host;
  }
  if (host.starts_with("*.") && std::ranges::count(host, '.') < 2) {
    throw UsageError(
        fmt::format("gRPC takes no wildcard with one name after it, as in {:?}", host));
  }
  if (IsHostName(host)) return "DNS:" + host;
  throw UsageError(
      fmt::format("--host takes one name or address, with no port or scheme, but got {:?}", host));
}

struct Party {
  std::shared_ptr<EVP_PKEY> key = Own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  std::shared_ptr<X509> certificate = Own(X509_new(), X509_free);
};

using Extensions = std::vector<std::pair<int, std::string>>;

void Certify(const Party& subject, const char* name, const Party& issuer,
             const Extensions& extensions) {
  X509* const made = subject.certificate.get();
  const auto serial = Own(BN_new(), BN_free);
  Expect(BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
         BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) != nullptr);
  // From yesterday, for clients whose clocks are behind.
  Expect(X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, nullptr) != nullptr &&
         X509_time_adj_ex(X509_getm_notAfter(made), kValidDays, 0, nullptr) != nullptr);
  Expect(X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                    reinterpret_cast<const unsigned char*>(name), -1, -1, 0) == 1);
  Expect(X509_set_version(made, X509_VERSION_3) == 1 &&
         X509_set_issuer_name(made, X509_get_subject_name(issuer.certificate.get())) == 1 &&
         X509_set_pubkey(made, subject.key.get()) == 1);
  X509V3_CTX context;
  X509V3_set_ctx(&context, issuer.certificate.get(), made, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const auto extension =
        Own(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), X509_EXTENSION_free);
    Expect(X509_add_ext(made, extension.get(), -1) == 1);
  }
  Expect(X509_sign(made, issuer.key.get(), EVP_sha256()) > 0);
}

std::string Pem(const auto& write, auto... arguments) {
  const auto text = Own(BIO_new(BIO_s_mem()), BIO_free);
  Expect(write(text.get(), arguments...) == 1);
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(text.get(), &data));
  return {data, size};
}

}  // namespace

Certificates IssueCertificates(std::span<const std::string> hosts) {
  std::vector<std::string> names(hosts.size());
  std::ranges::transform(hosts, names.begin(), AlternativeName);
  const Party authority;
  const Party server;
  Certify(authority, "tensord authority", authority,
          {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
           {NID_key_usage, "critical,keyCertSign"},
           {NID_subject_key_identifier, "hash"}});
  Certify(server, "tensord", authority,
          {{NID_basic_constraints, "critical,CA:FALSE"},
           {NID_key_usage, "critical,digitalSignature"},
           {NID_ext_key_usage, "serverAuth"},
           {NID_authority_key_identifier, "keyid"},
           {NID_subject_alt_name, fmt::to_string(fmt::join(names, ","))}});
  return {Pem(PEM_write_bio_X509, authority.certificate.get()),
          Pem(PEM_write_bio_X509, server.certificate.get()),
          Pem(PEM_write_bio_PrivateKey, server.key.get(), nullptr, nullptr, 0, nullptr, nullptr)};
}

}  // namespace tensord::cli
