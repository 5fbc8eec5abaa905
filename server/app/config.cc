#include "server/app/config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "server/app/settings.h"
#include "server/graph/error.h"

namespace tensord::app {
namespace {

constexpr int kUsageError = 2;

// A setting's text, and where it came from.
struct Given {
  std::string text;
  std::string origin;
};
using Choices = std::map<std::string_view, Given>;

std::string Variable(std::string_view name) {
  return "TENSORD_" + absl::AsciiStrToUpper(absl::StrReplaceAll(std::string(name), {{"-", "_"}}));
}

// As a flag would spell it.
std::optional<std::string> TextOf(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  const toml::array* list = node.as_array();
  if (list == nullptr || !list->is_homogeneous(toml::node_type::string)) return std::nullopt;
  std::vector<std::string> items;
  for (const toml::node& item : *list) items.push_back(item.as_string()->get());
  return fmt::format("{}", fmt::join(items, ","));
}

absl::Status ReadFile(const std::string& path, Choices& choices) {
  const auto at = [&](const toml::source_region& where) {
    return where.begin.line == 0 ? path : fmt::format("{}:{}", path, where.begin.line);
  };
  if (std::error_code error; std::filesystem::is_directory(path, error)) {
    return absl::InvalidArgumentError(path + ": expected a TOML file, not a directory");
  }
  toml::table table;
  try {
    table = toml::parse_file(path);
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(
        fmt::format("{}: {}", at(error.source()), error.description()));
  }
  for (const auto& [key, node] : table) {
    const auto refuse = [&, &key = key](std::string_view problem) {
      return absl::InvalidArgumentError(
          fmt::format("{}: {} {}", at(key.source()), graph::Quote(key.str()), problem));
    };
    const std::string name = absl::StrReplaceAll(std::string(key.str()), {{"_", "-"}});
    const auto setting = std::ranges::find(Settings(), name, &Setting::name);
    if (setting == Settings().end()) return refuse("is not a setting; tensord --help lists them");
    const std::optional<std::string> text = TextOf(node);
    if (!text) return refuse("must be a string, a whole number or a boolean");
    if (!choices.emplace(setting->name, Given{*text, at(key.source()) + ": " + name}).second) {
      return refuse("is set twice");
    }
  }
  return absl::OkStatus();
}

absl::Status Apply(const Choices& choices, Config& config) {
  for (const Setting& setting : Settings()) {
    const auto choice = choices.find(setting.name);
    if (choice == choices.end() && setting.fallback.empty()) continue;
    const Given given =
        choice != choices.end() ? choice->second : Given{std::string(setting.fallback)};
    if (const absl::Status status = setting.parse(given.text, config); !status.ok()) {
      return graph::WithContext(
          status, setting.secret ? given.origin : given.origin + " " + graph::Quote(given.text));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSafety(const Config& config) {
  if (config.tls_cert.empty() != config.tls_key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together");
  }
  if (config.plaintext && !config.tls_cert.empty()) {
    return absl::InvalidArgumentError("--plaintext and --tls-cert contradict each other");
  }
  if (!config.listen.is_loopback() && config.tls_cert.empty() && !config.plaintext) {
    return absl::InvalidArgumentError(fmt::format(
        "{} is reachable from other machines, and tokens would cross the network in the clear: "
        "give --tls-cert and --tls-key, or say --plaintext",
        config.listen.ToString()));
  }
  return absl::OkStatus();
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
  Config config;
  Choices choices;
  std::string file;
  CLI::App app("Keeps tensors for light clients, and runs their batches of ops.", "tensord");
  app.footer(
      "Each option is also a variable (TENSORD_HOST_MEMORY) and a key of the config file\n"
      "(host-memory). The token is TENSORD_TOKEN or the key token; with none, tensord makes one.");
  app.set_version_flag("--version", "tensord " TENSORD_VERSION);
  app.add_option("--config", file, "A TOML file")->type_name("FILE")->envname("TENSORD_CONFIG");
  for (const Setting& setting : Settings()) {
    if (!setting.secret) Declare(app, setting, choices);
  }
  app.add_flag("--list-ops", config.list_ops, "Print the ops as JSON, and exit");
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
  Choices from_file;
  absl::Status status = file.empty() ? absl::OkStatus() : ReadFile(file, from_file);
  choices.merge(from_file);

  if (status.ok()) status = Apply(choices, config);
  if (status.ok()) status = CheckSafety(config);
  if (status.ok()) return config;
  fmt::print(stderr, "tensord: {}\n", std::string(status.message()));
  return kUsageError;
}

}  // namespace tensord::app
