// The daemon's settings. A flag beats the environment, which beats the config file.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/app/address.h"
#include "server/plan/costs.h"
#include "server/rpc/access.h"

namespace tensord::app {

// The operator's, which always exists.
inline constexpr char kDefaultTenant[] = "default";

// A setting's text, and where it came from.
struct Given {
  std::string text;
  std::string origin;
};
// By the setting's name.
using Choices = std::map<std::string_view, Given>;

struct TenantConfig : runtime::Tenant::Terms {
  std::vector<rpc::TokenHash> tokens;
};

struct Config {
  // What a reload starts from: the file's path, and the flags and variables.
  std::string path;
  Choices overrides;
  // Those, and the file's.
  Choices choices;

  Address listen;
  int socket_mode = 0;
  Address metrics_listen;
  // Each "auto", "cpu", "cuda[:N]" or "vulkan[:N]".
  std::vector<std::string> devices;
  // 0 where the daemon should choose.
  int64_t device_memory = 0;
  int64_t host_memory = 0;
  int64_t kernel_cache_size = 0;
  int threads = 0;
  int max_sessions = 0;
  std::optional<plan::Costs> placement_costs;
  std::chrono::milliseconds lease{};
  std::chrono::milliseconds drain{};
  std::string state_dir;
  // "off" for none.
  std::string kernel_cache;
  // "off", "table" or a file.
  std::string predictor;
  // Empty where the daemon should make one.
  std::string token;
  std::vector<rpc::TokenHash> admin_tokens;
  std::map<std::string, TenantConfig> tenants;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string log_level;
  bool custom_kernels = false;
  bool logs_json = false;
  bool plaintext = false;
  bool no_optimize = false;
  bool no_shared_memory = false;
  bool exit_with_stdin = false;
  bool list_ops = false;
};

// The settings, or the code to exit with once help or an error has been printed.
std::variant<Config, int> LoadConfig(int argc, char** argv);

// Reads the file again. Refuses to turn TLS, or its check of clients, on or off.
absl::StatusOr<Config> ReloadConfig(const Config& first);
// The names of the settings that differ, and that a reload does not apply.
std::vector<std::string_view> ChangesThatNeedRestart(const Config& first, const Config& now);

}  // namespace tensord::app
