#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "server/app/address.h"

namespace tensord::app {

// Where this user's clients on this machine look for the token of the daemon at `address`.
absl::StatusOr<std::filesystem::path> TokenPath(const Address& address);

// Replaces the file in one step with one that only this user can read.
absl::Status WriteToken(const std::filesystem::path& path, const std::string& token);

}  // namespace tensord::app
