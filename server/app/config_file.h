// Reads the TOML file into the text of each setting, as a flag would spell it.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "server/app/config.h"

namespace tensord::app {

struct ConfigFile {
  Choices daemon;
  std::map<std::string, Choices> tenants;
};

// Refuses an unknown key, a value of the wrong type and a bad name for a tenant, with the line.
absl::StatusOr<ConfigFile> ReadConfigFile(const std::string& path);

}  // namespace tensord::app
