#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tensord/types.h"

namespace tensord::client {

// The client config file. A key that it lacks is empty.
struct Config {
  // From TENSORD_CLIENT_CONFIG, or else the user's file if there is one.
  static Config Load();

  // Throws an error that names the file and the key.
  [[noreturn]] void Blame(std::string_view key, std::string_view problem) const;

  std::filesystem::path path;
  std::string address;
  std::string device;
  std::optional<DType> dtype;
  // Those of the credentials, by key.
  std::map<std::string, std::filesystem::path> files;
};

}  // namespace tensord::client
