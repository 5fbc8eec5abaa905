#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensord/activity.h"
#include "tensord/names.h"
#include "tensord/statistics.h"

namespace tensord {

namespace client {
class Connection;
}

struct ConnectOptions {
  // HOST:PORT or unix:PATH. By default TENSORD_ADDRESS, or the config file's, or else
  // 127.0.0.1:7447.
  std::string address = {};
  // With neither this nor a token file: TENSORD_TOKEN, the default token file, or else the one that
  // this user's daemon on this machine made.
  std::string token = {};
  // By default, each of these four is what its variable names (TENSORD_TOKEN_FILE, TENSORD_CA,
  // TENSORD_CLIENT_CERT, TENSORD_CLIENT_KEY), or else the config file's.
  std::filesystem::path token_file = {};
  // Use TLS and trust these certificates. Without them, this machine is plaintext, and any other
  // address uses TLS with the system's roots.
  std::filesystem::path ca_file = {};
  // Use TLS and show this certificate, to a daemon that asks for one.
  std::filesystem::path client_cert_file = {};
  std::filesystem::path client_key_file = {};
  // Use no TLS even past loopback, where others can read the token.
  bool plaintext = false;
  // For opening a session, and for each call of `Daemon`.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(10);
};

struct DeviceInfo {
  std::string name;
  std::string description;
  uint64_t memory_limit_bytes = 0;
  // By all tenants, so only an admin is told.
  std::optional<uint64_t> memory_used_bytes;
  // A session that names no device may work on this one.
  bool is_default = false;
};

// A device, or a whole kind, that the daemon looked for and does not use.
struct PassedOver {
  std::string name;
  std::string reason;
};

struct DaemonInfo {
  std::string version;
  std::vector<DeviceInfo> devices;
  std::vector<PassedOver> passed_over;
  // A session that names no device is on "auto".
  bool auto_is_default = false;
  // Such as "max_ops_per_batch".
  Counters limits;
  std::chrono::milliseconds default_lease{};
};

struct OpInfo {
  std::string name;
  std::string family;
  std::string signature;
  std::string doc;
  // 0 if it depends on the operands.
  int result_count = 1;
  // For each attribute that is a choice, what it may be.
  std::map<std::string, std::vector<std::string>> choices = {};
};

// What a daemon tells without a session. Thread-safe; connects at the first call.
class Daemon {
 public:
  explicit Daemon(const ConnectOptions& options = {});

  const std::string& address() const;

  // False while it drains, and once it has lost a device. It needs no token.
  bool IsServing() const;
  DaemonInfo Info() const;
  std::vector<OpInfo> Ops() const;
  // The totals over all sessions.
  Statistics Stats() const;
  // As those of `Session`.
  std::vector<NameInfo> Names() const;
  void Unpublish(std::string_view name) const;

  // These two need an admin token.
  Activity GetActivity() const;
  // Closes it, and returns once its work has stopped.
  void KillSession(uint64_t number) const;

 private:
  std::shared_ptr<const client::Connection> connection_;
  std::chrono::milliseconds timeout_;
};

}  // namespace tensord
