#include "server/app/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "server/app/calibration.h"
#include "server/runtime/limits.h"

namespace tensord::app {
namespace {

absl::Status Expected(std::string_view what) {
  return absl::InvalidArgumentError(fmt::format("expected {}", what));
}

template <auto kField>
absl::Status Text(const std::string& text, Config& config) {
  config.*kField = text;
  return absl::OkStatus();
}

template <auto kField>
absl::Status Switch(const std::string& text, Config& config) {
  return absl::SimpleAtob(text, &(config.*kField)) ? absl::OkStatus() : Expected("true or false");
}

template <auto kField, int kMost>
absl::Status Count(const std::string& text, auto& config) {
  int& count = config.*kField;
  if (absl::SimpleAtoi(text, &count) && count >= 1 && count <= kMost) return absl::OkStatus();
  return Expected(fmt::format("a whole number from 1 to {}", kMost));
}

template <auto kField>
absl::Status Endpoint(const std::string& text, Config& config) {
  const auto address = Address::Parse(text);
  if (!address) return Expected("a numeric HOST:PORT, such as 127.0.0.1:7447 or [::1]:7447");
  config.*kField = *address;
  return absl::OkStatus();
}

absl::Status Listener(const std::string& text, Config& config) {
  if (!text.starts_with("unix:")) return Endpoint<&Config::listen>(text, config);
  const auto address = Address::ParseSocket(text);
  if (!address) {
    return Expected("unix: and a file's absolute path, of up to 107 bytes, with no space or %?#,");
  }
  config.listen = *address;
  return absl::OkStatus();
}

absl::Status SocketMode(const std::string& text, Config& config) {
  for (const int mode : {0600, 0660, 0666}) {
    config.socket_mode = mode;
    if (text == fmt::format("{:o}", mode) || text == fmt::format("0{:o}", mode)) {
      return absl::OkStatus();
    }
  }
  return Expected("600 for this user, 660 for the group too, or 666 for all");
}

// An empty one, as from a variable that a script forgot to set, would turn the protection off.
template <auto kField>
absl::Status PemPath(const std::string& text, Config& config) {
  return text.empty() ? Expected("the path of a PEM file") : Text<kField>(text, config);
}

template <auto kField>
absl::Status Bytes(const std::string& text, auto& config) {
  double number = 0;
  const char* end = text.data() + text.size();
  std::string unit(std::from_chars(text.data(), end, number).ptr, end);
  absl::StripAsciiWhitespace(&unit);
  absl::AsciiStrToLower(&unit);
  double scale = unit.empty() || unit == "b" ? 1 : 0;
  for (int power = 1; const char prefix : {'k', 'm', 'g', 't'}) {
    if (unit == std::string{prefix, 'i', 'b'} || unit == std::string{prefix, 'i'}) {
      scale = std::pow(1024, power);
    }
    if (unit == std::string{prefix, 'b'}) scale = std::pow(1000, power);
    ++power;
  }
  // A smaller one is a number whose unit was forgotten.
  if (!(number * scale >= (1 << 16) && number * scale < 0x1p60)) {
    return Expected("a size of at least 64KiB, such as 512MiB, 1.5GiB or 2GB");
  }
  config.*kField = static_cast<int64_t>(number * scale);
  return absl::OkStatus();
}

template <auto kField, int kLeastMs>
absl::Status Duration(const std::string& text, Config& config) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::Milliseconds(kLeastMs) ||
      duration > absl::FromChrono(runtime::kMaxLease)) {
    return Expected(
        fmt::format("a duration from {}ms to 24h, such as 30s, 10m or 1h30m", kLeastMs));
  }
  config.*kField = absl::ToChronoMilliseconds(duration);
  return absl::OkStatus();
}

bool IsDevice(const std::string& name) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(name, absl::MaxSplits(':', 1));
  unsigned index = 0;
  return name == "auto" || name == "cpu" ||
         ((parts.first == "cuda" || parts.first == "vulkan") &&
          (name == parts.first || absl::SimpleAtoi(parts.second, &index)));
}

absl::Status Devices(const std::string& text, Config& config) {
  config.devices =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar(", "), absl::SkipEmpty());
  if (!config.devices.empty() && std::ranges::all_of(config.devices, IsDevice))
    return absl::OkStatus();
  return Expected("auto, cpu, cuda[:N] or vulkan[:N], or a list of them");
}

absl::Status PlacementCosts(const std::string& text, Config& config) {
  const absl::StatusOr<plan::Costs> costs = ParseCosts(text);
  if (costs.ok()) config.placement_costs = *costs;
  return costs.status();
}

constexpr std::string_view kHashPrefix = "sha256:";

absl::Status Token(const std::string& text, Config& config) {
  // A token read from a file often brings its newline along.
  config.token = std::string(absl::StripAsciiWhitespace(text));
  if (absl::StartsWithIgnoreCase(config.token, kHashPrefix.data())) {
    return Expected("the token itself; a hash goes in admin-tokens");
  }
  if (!config.token.empty() && std::ranges::all_of(config.token, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return Expected("printable ASCII with no spaces");
}

template <auto kField>
absl::Status Hashes(const std::string& text, auto& config) {
  const std::vector<std::string> items =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
  for (const std::string& item : items) {
    rpc::TokenHash& hash = (config.*kField).emplace_back();
    const std::string hex = item.starts_with(kHashPrefix) ? item.substr(kHashPrefix.size()) : "";
    if (hex.size() != 2 * hash.size() || !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
      return Expected(
          fmt::format("hashes, never the tokens themselves, and item {} is not \"sha256:\" and 64 "
                      "hexadecimal digits; tensorctl token makes a token and its hash",
                      (config.*kField).size()));
    }
    for (size_t i = 0; i < hash.size(); ++i) {
      std::from_chars(&hex[2 * i], &hex[2 * i + 2], hash[i], 16);
    }
    if (hash == rpc::HashToken("")) return Expected("the hash of a token, not that of no text");
  }
  return absl::OkStatus();
}

absl::Status LogLevel(const std::string& text, Config& config) {
  config.log_level = absl::AsciiStrToLower(text);
  for (const char* level : {"debug", "info", "warn", "error"}) {
    if (config.log_level == level) return absl::OkStatus();
  }
  return Expected("debug, info, warn or error");
}

absl::Status LogFormat(const std::string& text, Config& config) {
  config.logs_json = absl::EqualsIgnoreCase(text, "json");
  return config.logs_json || absl::EqualsIgnoreCase(text, "text") ? absl::OkStatus()
                                                                  : Expected("text or json");
}

constexpr Setting kSettings[] = {
    {"listen", "HOST:PORT", "127.0.0.1:7447",
     "Where to serve gRPC; port 0 picks one, and unix:PATH is a socket", Listener},
    {"socket-mode", "N", "600", "Who may connect to that socket: 600, 660 or 666", SocketMode},
    {"metrics-listen", "HOST:PORT", "127.0.0.1:9447", "Where to serve /metrics",
     Endpoint<&Config::metrics_listen>},
    {"device", "LIST", "auto", "auto, cpu, cuda[:N] or vulkan[:N]", Devices},
    {"device-memory", "SIZE", "", "The limit on each GPU; by default 90% of what is free",
     Bytes<&Config::device_memory>},
    {"host-memory", "SIZE", "", "The limit on tensors in RAM; by default 75% of what is allowed",
     Bytes<&Config::host_memory>},
    {"predictor", "NAME", "table",
     "What guesses the tensors to prefetch: table, off, or an LSTM's safetensors file",
     Text<&Config::predictor>},
    {"placement-costs", "LIST", "",
     "What work costs on each side of auto, or typical; by default it is measured", PlacementCosts},
    {"threads", "N", "", "Compute threads; by default one for each core that is allowed",
     Count<&Config::threads, 1024>},
    {"max-sessions", "N", "4096", "The limit on open sessions",
     Count<&Config::max_sessions, 1'000'000>},
    {"lease", "TIME", "10m", "How long a session outlives its client, unless it asks otherwise",
     Duration<&Config::lease, 1>},
    {"drain", "TIME", "25s", "How long running work may take after SIGTERM",
     Duration<&Config::drain, 0>},
    {"state-dir", "DIR", "", "The daemon's own files: persistent names, and a token that it makes",
     Text<&Config::state_dir>},
    {"kernel-cache", "DIR", "",
     "Where compiled GPU kernels are kept, or off; by default in the state directory or ~/.cache",
     Text<&Config::kernel_cache>},
    {"kernel-cache-size", "SIZE", "256MiB", "The limit on that directory",
     Bytes<&Config::kernel_cache_size>},
    {"token", "TOKEN", "", "The operator's token", Token, true},
    {"admin-tokens", "LIST", "", "The hashes of more such tokens", Hashes<&Config::admin_tokens>,
     true},
    {"tls-cert", "FILE", "", "The certificate chain, in PEM", PemPath<&Config::tls_cert>},
    {"tls-key", "FILE", "", "Its private key, in PEM", PemPath<&Config::tls_key>},
    {"tls-client-ca", "FILE", "", "Clients need a certificate from one of these, in PEM",
     PemPath<&Config::tls_client_ca>},
    {"plaintext", "", "false", "Serve beyond loopback without TLS", Switch<&Config::plaintext>},
    {"custom-kernels", "", "false",
     "Run clients' own CUDA code, which can read or crash the whole GPU",
     Switch<&Config::custom_kernels>},
    {"no-optimize", "", "false", "Run every primitive as its own kernel, for debugging",
     Switch<&Config::no_optimize>},
    {"no-shared-memory", "", "false", "Move tensors by gRPC even to clients on this machine",
     Switch<&Config::no_shared_memory>},
    {"exit-with-stdin", "", "false", "Stop when standard input closes, as a private daemon should",
     Switch<&Config::exit_with_stdin>},
    {"log-level", "LEVEL", "info", "debug, info, warn or error", LogLevel},
    {"log-format", "FORMAT", "text", "text, or json for an object on each line", LogFormat},
};

constexpr SettingOf<TenantConfig> kTenantSettings[] = {
    {"tokens", "LIST", "", "The hashes of its tokens", Hashes<&TenantConfig::tokens>, true},
    {"memory", "SIZE", "", "Its quota of memory", Bytes<&TenantConfig::memory_bytes>},
    {"disk", "SIZE", "", "Its quota in the state directory", Bytes<&TenantConfig::disk_bytes>},
    {"weight", "N", "", "Its share of a busy daemon", Count<&TenantConfig::weight, 1000>},
};

}  // namespace

std::span<const Setting> Settings() { return kSettings; }

std::span<const SettingOf<TenantConfig>> TenantSettings() { return kTenantSettings; }

}  // namespace tensord::app
