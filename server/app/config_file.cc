#include "server/app/config_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/app/settings.h"
#include "server/graph/error.h"

namespace tensord::app {
namespace {

constexpr size_t kMaxTenants = 1024;
constexpr size_t kMaxTenantName = 63;

std::string PlaceOf(const toml::source_region& where) {
  return fmt::format("{}:{}", *where.path, where.begin.line);
}

absl::Status RefuseKey(const toml::key& key, std::string_view problem) {
  return absl::InvalidArgumentError(
      fmt::format("{}: {} {}", PlaceOf(key.source()), graph::Quote(key.str()), problem));
}

// The parser quotes what it could not read, which may be a token that lacks its quotes.
std::string WithoutLongQuotes(std::string_view description) {
  constexpr size_t kLongest = 16;
  std::vector<std::string> parts = absl::StrSplit(std::string(description), '\'');
  for (size_t i = 1; i < parts.size(); i += 2) {
    if (parts[i].size() > kLongest) parts[i] = "...";
  }
  return fmt::format("{}", fmt::join(parts, "'"));
}

// An error says what the value must be.
absl::StatusOr<std::string> TextOf(const toml::node& node, std::string_view placeholder) {
  if (const auto* text = node.as_string()) return text->get();
  if (placeholder.empty()) {
    if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
    return absl::InvalidArgumentError("true or false");
  }
  if (placeholder == "N" || placeholder == "SIZE" || placeholder == "TIME") {
    if (const auto* number = node.as_integer()) return std::to_string(number->get());
    return absl::InvalidArgumentError(placeholder == "N" ? "a whole number"
                                                         : "a quoted string with its unit");
  }
  if (placeholder != "LIST") return absl::InvalidArgumentError("a quoted string");
  const toml::array* list = node.as_array();
  if (list == nullptr || !std::ranges::all_of(*list, &toml::node::is_string)) {
    return absl::InvalidArgumentError("a list of quoted strings");
  }
  std::vector<std::string> items;
  for (const toml::node& item : *list) items.push_back(item.as_string()->get());
  return fmt::format("{}", fmt::join(items, ","));
}

template <typename Target>
const SettingOf<Target>* FindSetting(std::span<const SettingOf<Target>> settings,
                                     const toml::key& key) {
  const std::string name = absl::StrReplaceAll(std::string(key.str()), {{"_", "-"}});
  const auto found = std::ranges::find(settings, name, &SettingOf<Target>::name);
  return found == settings.end() ? nullptr : &*found;
}

absl::Status Choose(const auto& setting, const toml::key& key, const toml::node& node,
                    Choices& choices) {
  const auto text = TextOf(node, setting.placeholder);
  if (!text.ok()) return RefuseKey(key, "must be " + std::string(text.status().message()));
  const Given given = {*text, fmt::format("{}: {}", PlaceOf(key.source()), setting.name)};
  return choices.emplace(setting.name, given).second ? absl::OkStatus()
                                                     : RefuseKey(key, "is set twice");
}

// It is safe as it is in a path, a label and a terminal.
bool IsTenantName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxTenantName && absl::ascii_isalnum(name.front()) &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string_view::npos;
}

absl::Status ReadTenant(const toml::table& table, Choices& choices) {
  std::vector<std::string_view> known;
  for (const auto& setting : TenantSettings()) known.push_back(setting.name);
  for (const auto& [key, node] : table) {
    const auto* setting = FindSetting(TenantSettings(), key);
    if (setting == nullptr) {
      const bool is_misplaced = FindSetting(Settings(), key) != nullptr;
      return RefuseKey(
          key, fmt::format("is not a setting of a tenant; there are {}{}", fmt::join(known, ", "),
                           is_misplaced ? ", and the daemon's own go before the first table" : ""));
    }
    if (absl::Status status = Choose(*setting, key, node, choices); !status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status ReadTenants(const toml::key& key, const toml::node& node, ConfigFile& file) {
  const toml::table* tenants = node.as_table();
  if (tenants == nullptr) return RefuseKey(key, "must be tables, each headed [tenants.NAME]");
  if (tenants->size() > kMaxTenants) {
    return RefuseKey(
        key, fmt::format("has {} tables, and the limit is {}", tenants->size(), kMaxTenants));
  }
  for (const auto& [name, tenant] : *tenants) {
    if (!tenant.is_table()) return RefuseKey(name, "must be in a table headed [tenants.NAME]");
    if (!IsTenantName(name.str())) {
      return RefuseKey(name, fmt::format("cannot name a tenant: use up to {} of a-z, 0-9, - and _, "
                                         "starting with a letter or a digit",
                                         kMaxTenantName));
    }
    Choices& choices = file.tenants[std::string(name.str())];
    if (absl::Status status = ReadTenant(*tenant.as_table(), choices); !status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ConfigFile> ReadConfigFile(const std::string& path) {
  // A reload would find a pipe empty, and remove every tenant.
  std::error_code ignored;
  if (const auto kind = std::filesystem::status(path, ignored);
      is_directory(kind) || is_fifo(kind)) {
    return absl::InvalidArgumentError(path + ": expected a TOML file, not a directory or a pipe");
  }
  toml::table table;
  try {
    table = toml::parse_file(path);
  } catch (const toml::parse_error& error) {
    const auto line = error.source().begin.line;
    return absl::InvalidArgumentError(
        fmt::format("{}: {}", line == 0 ? path : fmt::format("{}:{}", path, line),
                    WithoutLongQuotes(error.description())));
  }
  ConfigFile file;
  for (const auto& [key, node] : table) {
    absl::Status status;
    if (key.str() == "tenants") {
      status = ReadTenants(key, node, file);
    } else if (const Setting* setting = FindSetting(Settings(), key)) {
      status = Choose(*setting, key, node, file.daemon);
    } else {
      status = RefuseKey(key, "is not a setting; tensord --help lists them");
    }
    if (!status.ok()) return status;
  }
  return file;
}

}  // namespace tensord::app
