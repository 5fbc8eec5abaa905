#include "server/app/config.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "server/app/config_file.h"
#include "server/app/settings.h"
#include "server/graph/error.h"

namespace tensord::app {
namespace {

constexpr int kUsageError = 2;
constexpr std::string_view kReloaded[] = {"token", "admin-tokens", "tls-cert", "tls-key",
                                          "tls-client-ca"};

std::string Variable(std::string_view name) {
  return "TENSORD_" + absl::AsciiStrToUpper(absl::StrReplaceAll(std::string(name), {{"-", "_"}}));
}

template <typename Target>
absl::Status Apply(std::span<const SettingOf<Target>> settings, const Choices& choices,
                   Target& target) {
  for (const auto& setting : settings) {
    const auto choice = choices.find(setting.name);
    if (choice == choices.end() && setting.fallback.empty()) continue;
    const Given given =
        choice != choices.end() ? choice->second : Given{std::string(setting.fallback)};
    if (const absl::Status status = setting.parse(given.text, target); !status.ok()) {
      return graph::WithContext(
          status, setting.secret ? given.origin : given.origin + " " + graph::Quote(given.text));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTokensDiffer(const Config& config, const ConfigFile& given) {
  absl::Status status;
  std::map<rpc::TokenHash, std::string> origins;
  const auto add = [&](const rpc::TokenHash& token, const Given& where) {
    if (const auto [first, is_new] = origins.emplace(token, where.origin); !is_new) {
      status.Update(absl::InvalidArgumentError(fmt::format(
          "{}: one token is listed twice, here and at {}; a token stands for one tenant",
          where.origin, first->second)));
    }
  };
  if (!config.token.empty()) add(rpc::HashToken(config.token), given.daemon.at("token"));
  for (const auto& token : config.admin_tokens) add(token, given.daemon.at("admin-tokens"));
  for (const auto& [name, tenant] : config.tenants) {
    for (const auto& token : tenant.tokens) add(token, given.tenants.at(name).at("tokens"));
  }
  return status;
}

absl::Status CheckFitForCustomKernels(const Config& config) {
  for (const auto& [name, tenant] : config.tenants) {
    if (name == kDefaultTenant) continue;
    return absl::InvalidArgumentError(
        fmt::format("--custom-kernels lets a client read or crash the whole GPU, so it allows no "
                    "tenant but {}, and there is {}",
                    kDefaultTenant, name));
  }
  return absl::OkStatus();
}

absl::Status CheckSafety(const Config& config) {
  if (config.tls_cert.empty() != config.tls_key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together");
  }
  if (!config.tls_client_ca.empty() && config.tls_cert.empty()) {
    return absl::InvalidArgumentError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (config.plaintext && !config.tls_cert.empty()) {
    return absl::InvalidArgumentError("--plaintext and --tls-cert contradict each other");
  }
  if (!config.listen.is_local() && config.tls_cert.empty() && !config.plaintext) {
    return absl::InvalidArgumentError(fmt::format(
        "{} is reachable from other machines, and tokens would cross the network in the clear: "
        "give --tls-cert and --tls-key, or say --plaintext",
        config.listen.ToString()));
  }
  return config.custom_kernels ? CheckFitForCustomKernels(config) : absl::OkStatus();
}

// `overrides` are the flags and variables.
absl::StatusOr<Config> Resolve(const std::string& path, const Choices& overrides) {
  auto given = path.empty() ? ConfigFile() : ReadConfigFile(path);
  if (!given.ok()) return given.status();
  // A fault in the file is one even where a flag hides it.
  Config file_alone;
  absl::Status status = Apply(Settings(), given->daemon, file_alone);
  for (const auto& [name, choice] : overrides) given->daemon[name] = choice;

  Config config = {.path = path, .overrides = overrides, .choices = given->daemon};
  status.Update(Apply(Settings(), given->daemon, config));
  config.tenants.try_emplace(kDefaultTenant);
  for (const auto& [name, choices] : given->tenants) {
    status.Update(Apply(TenantSettings(), choices, config.tenants[name]));
  }
  if (status.ok()) status = CheckTokensDiffer(config, *given);
  if (status.ok()) status = CheckSafety(config);
  if (!status.ok()) return status;
  return config;
}

void Declare(CLI::App& app, const Setting& setting, Choices& flags) {
  const std::string flag = fmt::format("--{}", setting.name);
  const std::string help(setting.help);
  const auto take = [&flags, &setting, flag](const std::string& text) {
    flags[setting.name] = {text, flag};
  };
  if (setting.placeholder.empty()) {
    app.add_flag_function(
        flag, [take](int64_t count) { take(count > 0 ? "true" : "false"); }, help);
  } else {
    app.add_option_function<std::string>(flag, take, help)
        ->type_name(std::string(setting.placeholder))
        ->default_str(std::string(setting.fallback))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
}

}  // namespace

std::variant<Config, int> LoadConfig(int argc, char** argv) {
  Choices choices;
  std::string file;
  bool list_ops = false;
  CLI::App app("Keeps tensors for light clients, and runs their batches of ops.", "tensord");
  app.footer(
      "Each option is also a variable (TENSORD_HOST_MEMORY) and a key of the config file\n"
      "(host-memory). The token is TENSORD_TOKEN or the key token; with none, tensord makes one.");
  app.set_version_flag("--version", "tensord " TENSORD_VERSION);
  app.add_option("--config", file, "A TOML file")->type_name("FILE")->envname("TENSORD_CONFIG");
  for (const Setting& setting : Settings()) {
    if (!setting.secret) Declare(app, setting, choices);
  }
  app.add_flag("--list-ops", list_ops, "Print the ops as JSON, and exit");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }

  // A choice that is already made stays.
  for (const Setting& setting : Settings()) {
    const std::string variable = Variable(setting.name);
    const char* text = std::getenv(variable.c_str());
    if (text != nullptr && *text != '\0') choices.emplace(setting.name, Given{text, variable});
  }
  auto config = Resolve(file, choices);
  if (!config.ok()) {
    fmt::print(stderr, "tensord: {}\n", std::string(config.status().message()));
    return kUsageError;
  }
  config->list_ops = list_ops;
  return *std::move(config);
}

absl::StatusOr<Config> ReloadConfig(const Config& first) {
  auto config = Resolve(first.path, first.overrides);
  if (config.ok() && (config->tls_cert.empty() != first.tls_cert.empty() ||
                      config->tls_client_ca.empty() != first.tls_client_ca.empty())) {
    return absl::InvalidArgumentError(
        "adding or removing tls-cert or tls-client-ca takes a restart");
  }
  // They stay on until a restart, whatever the file says now.
  const absl::Status fit =
      config.ok() && first.custom_kernels ? CheckFitForCustomKernels(*config) : absl::OkStatus();
  return fit.ok() ? config : fit;
}

std::vector<std::string_view> ChangesThatNeedRestart(const Config& first, const Config& now) {
  std::vector<std::string_view> names;
  for (const Setting& setting : Settings()) {
    const auto text = [&](const Config& config) -> std::string_view {
      const auto found = config.choices.find(setting.name);
      return found == config.choices.end() ? setting.fallback : found->second.text;
    };
    if (text(first) != text(now) && std::ranges::count(kReloaded, setting.name) == 0) {
      names.push_back(setting.name);
    }
  }
  return names;
}

}  // namespace tensord::app
