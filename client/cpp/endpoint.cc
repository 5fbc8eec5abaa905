#include "client/cpp/endpoint.h"

#include <arpa/inet.h>
#include <strings.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>

#include "client/cpp/credentials.h"
#include "client/cpp/reject.h"
#include "client/cpp/text.h"

namespace tensord::client {
namespace {

constexpr char kDefaultAddress[] = "127.0.0.1:7447";

[[noreturn]] void RejectAddress(const std::string& address) {
  Reject(ErrorKind::kOther,
         "the address {:?} is not HOST:PORT, such as {} or [::1]:7447, or unix:/PATH", address,
         kDefaultAddress);
}

uint16_t ParsePort(const std::string& address, size_t colon) {
  uint16_t port = 0;
  const char* end = address.data() + address.size();
  if (colon == std::string::npos ||
      std::from_chars(address.data() + colon + 1, end, port).ptr != end || port == 0) {
    RejectAddress(address);
  }
  return port;
}

// With its links resolved, so that a token meant for one socket cannot be led to another.
void LocateSocket(const std::string& given, Endpoint& endpoint) {
  std::error_code error;
  const std::string path = std::filesystem::weakly_canonical(given.substr(given.find('/')), error);
  if (error) Reject(ErrorKind::kOther, "the address {:?}: {}", given, error.message());
  if (path.size() >= sizeof(sockaddr_un::sun_path) ||
      path.find_first_of(" %?#,") != std::string::npos) {
    Reject(ErrorKind::kOther,
           "a socket's path has up to 107 bytes, and no space or %?#, unlike {:?}", path);
  }
  endpoint.address = endpoint.target = "unix:" + path;
  endpoint.host = "localhost";
  endpoint.loopback = true;
}

void Locate(const std::string& given, Endpoint& endpoint) {
  if (given.starts_with("unix:/")) return LocateSocket(given, endpoint);
  const size_t colon = given.rfind(':');
  const uint16_t port = ParsePort(given, colon);
  std::string host = endpoint.host = given.substr(0, colon);
  if (strcasecmp(host.c_str(), "localhost") == 0) host = "127.0.0.1";
  const auto in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  };
  endpoint.loopback = false;
  std::string_view scheme = "dns:///";
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    scheme = "ipv4:";
    endpoint.loopback = ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  } else if (host.starts_with('[') && host.ends_with(']') &&
             inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &v6) == 1) {
    scheme = "ipv6:";
    endpoint.loopback = IN6_IS_ADDR_LOOPBACK(&v6);
    if (endpoint.loopback) host = "[::1]";
  } else if (host.empty() || !std::ranges::all_of(host, in_name)) {
    RejectAddress(given);
  }
  endpoint.address = fmt::format("{}:{}", host, port);
  endpoint.target = fmt::format("{}{}", scheme, endpoint.address);
}

}  // namespace

Endpoint::Endpoint(const ConnectOptions& options, const Config& config) {
  try {
    Locate(config.address.empty() ? kDefaultAddress : config.address, *this);
  } catch (const Error& error) {
    config.Blame("address", error.what());
  }
  const std::string configured = address;
  std::string given = options.address;
  if (given.empty()) given = Environment("TENSORD_ADDRESS");
  if (!given.empty()) Locate(Trim(given), *this);
  // The file's credentials are for the daemon that it names.
  const bool is_another = !config.address.empty() && address != configured;
  FindCredentials(options, is_another ? Config() : config, *this);
}

}  // namespace tensord::client
