// Every setting, declared once for the flag, the environment variable and the config key.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/app/config.h"

namespace tensord::app {

template <typename Target>
struct SettingOf {
  // "host-memory" is also TENSORD_HOST_MEMORY, and the key host-memory or host_memory.
  std::string_view name;
  // What --help calls the value. Empty for a switch. In the file, a LIST may be an array, and an N,
  // a SIZE or a TIME a number.
  std::string_view placeholder;
  std::string_view fallback;
  std::string_view help;
  // On an error, says what would work.
  absl::Status (*parse)(const std::string& text, Target& target);
  // It has no flag, since other users can read a command line, and no message shows it.
  bool secret = false;
};

using Setting = SettingOf<Config>;

std::span<const Setting> Settings();
// The keys of a table [tenants.NAME].
std::span<const SettingOf<TenantConfig>> TenantSettings();

}  // namespace tensord::app
