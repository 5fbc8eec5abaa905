// Every setting, declared once for the flag, the environment variable and the config key.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/app/config.h"

namespace tensord::app {

struct Setting {
  // "host-memory" is also TENSORD_HOST_MEMORY, and the key host-memory or host_memory.
  std::string_view name;
  // What --help calls the value. Empty for a switch.
  std::string_view placeholder;
  std::string_view fallback;
  std::string_view help;
  // On an error, says what would work.
  absl::Status (*parse)(const std::string& text, Config& config);
  // It has no flag, since other users can read a command line, and no message shows it.
  bool secret = false;
};

std::span<const Setting> Settings();

}  // namespace tensord::app
