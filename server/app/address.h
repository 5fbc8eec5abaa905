#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensord::app {

// Where to listen. The host is numeric, so that whether it is loopback is beyond doubt.
struct Address {
  // "127.0.0.1:7447", "[::1]:7447" or "localhost:7447", which means the first.
  static std::optional<Address> Parse(std::string_view text);

  // "unix:/run/tensord/socket".
  static std::optional<Address> ParseSocket(std::string_view text);

  std::string ToString() const;
  bool is_socket() const { return !socket.empty(); }
  bool is_local() const { return is_socket() || host.starts_with("127.") || host == "[::1]"; }
  bool is_wildcard() const { return host == "0.0.0.0" || host == "[::]"; }

  // In its shortest spelling; an IPv6 one in brackets.
  std::string host;
  int port = 0;
  // In place of those two: an absolute path with no links.
  std::string socket;
};

}  // namespace tensord::app
