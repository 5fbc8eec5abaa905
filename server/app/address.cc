#include "server/app/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>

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

std::string Address::ToString() const { return fmt::format("{}:{}", host, port); }

}  // namespace tensord::app
