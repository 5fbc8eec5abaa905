#include "client/cpp/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <sstream>

#include "client/cpp/reject.h"
#include "client/cpp/text.h"

namespace tensord::client {
namespace {

using std::filesystem::path;

// Empty if it cannot be read.
std::string ReadFile(const path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

// Empty if nothing names one.
path ChooseFile(const path& given, const char* variable, const Config& config, const char* key) {
  if (!given.empty()) return given;
  if (std::string named = Environment(variable); !named.empty()) return named;
  return config.files.contains(key) ? config.files.at(key) : path();
}

path DaemonsTokenFile(const std::string& address) {
  path state = Environment("XDG_STATE_HOME");
  if (state.empty()) state = Environment("HOME") + "/.local/state";
  std::array<char, 256> hostname{};
  gethostname(hostname.data(), hostname.size() - 1);
  return state / "tensord" / hostname.data() / (address + ".token");
}

std::string FindToken(const ConnectOptions& options, const Config& config,
                      const Endpoint& endpoint) {
  std::string token = Trim(options.token);
  if (!token.empty() && !options.token_file.empty()) {
    Reject(ErrorKind::kOther, "give a token or a token file, not both");
  }
  if (token.empty() && options.token_file.empty()) token = Trim(Environment("TENSORD_TOKEN"));
  if (!token.empty()) return token;
  const path file = ChooseFile(options.token_file, "TENSORD_TOKEN_FILE", config, "token-file");
  if (file.empty())
    return endpoint.loopback ? Trim(ReadFile(DaemonsTokenFile(endpoint.address))) : "";
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  token = ReadFile(file);
  token = Trim(token.substr(token.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  if (token.empty()) {
    Reject(ErrorKind::kFile, "the token file {:?} is missing, unreadable or empty", file.string());
  }
  return token;
}

std::string ReadCertificates(const path& file) {
  std::string pem = ReadFile(file);
  if (pem.find("-----BEGIN CERTIFICATE-----") == std::string::npos) {
    Reject(ErrorKind::kFile, "cannot read PEM certificates from {:?}", file.string());
  }
  return pem;
}

// gRPC would only log it, and report a daemon that cannot be reached.
bool AreAPair(const std::string& certificate, const std::string& key) {
  const auto parse = [](const std::string& pem, auto read, auto release) {
    BIO* input = BIO_new_mem_buf(pem.c_str(), -1);
    char no_passphrase[] = "";
    auto* parsed = read(input, nullptr, nullptr, no_passphrase);
    BIO_free(input);
    return std::shared_ptr<std::remove_pointer_t<decltype(parsed)>>(parsed, release);
  };
  const auto own = parse(certificate, PEM_read_bio_X509, X509_free);
  const auto secret = parse(key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  const bool match = own && secret && X509_check_private_key(own.get(), secret.get()) == 1;
  ERR_clear_error();
  return match;
}

void FindCertificates(const ConnectOptions& options, const Config& config, Endpoint& endpoint) {
  const path ca = ChooseFile(options.ca_file, "TENSORD_CA", config, "ca");
  const path certificate =
      ChooseFile(options.client_cert_file, "TENSORD_CLIENT_CERT", config, "client-cert");
  const path key = ChooseFile(options.client_key_file, "TENSORD_CLIENT_KEY", config, "client-key");
  if (certificate.empty() != key.empty()) {
    Reject(ErrorKind::kOther, "a client certificate and its key go together");
  }
  endpoint.tls = !endpoint.loopback || !ca.empty() || !certificate.empty();
  if (!ca.empty()) endpoint.root_certificates = ReadCertificates(ca);
  if (certificate.empty()) return;
  endpoint.client_certificate = ReadCertificates(certificate);
  endpoint.client_key = ReadFile(key);
  if (!AreAPair(endpoint.client_certificate, endpoint.client_key)) {
    Reject(ErrorKind::kFile, "{:?} does not hold the key of {:?}, in PEM with no passphrase",
           key.string(), certificate.string());
  }
}

}  // namespace

void FindCredentials(const ConnectOptions& options, const Config& config, Endpoint& endpoint) {
  if (!options.plaintext) {
    FindCertificates(options, config, endpoint);
  } else if (!options.ca_file.empty() || !options.client_cert_file.empty() ||
             !options.client_key_file.empty()) {
    Reject(ErrorKind::kOther, "give certificates or plaintext, not both");
  }
  endpoint.token = FindToken(options, config, endpoint);
  // gRPC stops the process over any other byte in a header.
  if (!std::ranges::all_of(endpoint.token, [](char c) { return c >= ' ' && c <= '~'; })) {
    Reject(ErrorKind::kOther, "the token may hold printable ASCII characters only, on one line");
  }
}

}  // namespace tensord::client
