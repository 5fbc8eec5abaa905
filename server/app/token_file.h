#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/app/config.h"

namespace tensord::app {

// The operator's token: the config's, or else one that the daemon makes and leaves in files that
// only its user can read.
class OwnToken {
 public:
  OwnToken();

  const std::string& For(const Config& config) const {
    return config.token.empty() ? made_ : config.token;
  }

  // Once the daemon has its address, so that the files cannot be another daemon's.
  absl::Status Publish(const Config& config, const Address& bound);
  // After a reload. If it fails, nothing has changed.
  absl::Status Follow(const Config& config);
  // Removes the files. The token that was in them is never used again.
  void Withdraw();

 private:
  std::string made_;
  Address bound_;
  std::string state_dir_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace tensord::app
