#include "server/app/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace tensord::app {

std::optional<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  int port = 0;
  if (colon == std::string_view::npos ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) || port < 0 || port > 65535) {
    return std::nullopt;
  }
  std::string host(text.substr(0, colon));
  if (host == "localhost") host = "127.0.0.1";
  const bool v6 = host.starts_with('[') && host.ends_with(']');
  if (v6) host = host.substr(1, host.size() - 2);

  const int family = v6 ? AF_INET6 : AF_INET;
  in6_addr binary{};
  char spelled[INET6_ADDRSTRLEN];
  if (inet_pton(family, host.c_str(), &binary) != 1) return std::nullopt;
  inet_ntop(family, &binary, spelled, sizeof spelled);
  return Address{v6 ? fmt::format("[{}]", spelled) : spelled, port};
}

std::optional<Address> Address::ParseSocket(std::string_view text) {
  if (!text.starts_with("unix:/") || text.ends_with('/')) return std::nullopt;
  std::error_code error;
  const std::string path = std::filesystem::weakly_canonical(text.substr(text.find('/')), error);
  // These would mean something else in a URI, or in the line that says that the daemon is ready.
  if (error || path.size() >= sizeof(sockaddr_un::sun_path) ||
      path.find_first_of(" %?#,") != std::string::npos ||
      std::ranges::any_of(path, absl::ascii_iscntrl)) {
    return std::nullopt;
  }
  return Address{.socket = path};
}

std::string Address::ToString() const {
  return is_socket() ? "unix:" + socket : fmt::format("{}:{}", host, port);
}

}  // namespace tensord::app
