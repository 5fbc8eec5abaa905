#include "server/app/token_file.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <system_error>

#include "server/app/host.h"
#include "server/runtime/runtime.h"

#include "kernels/replace_file.h"

namespace tensord::app {
namespace {

namespace fs = std::filesystem;

// Where this user's clients on this machine look for the token of the daemon at `address`.
absl::StatusOr<fs::path> TokenPath(const Address& address) {
  const auto state = UserDirectory("XDG_STATE_HOME", ".local/state");
  if (!state.ok()) return state.status();
  // A home directory may be shared among machines.
  char machine[HOST_NAME_MAX + 1] = {};
  gethostname(machine, HOST_NAME_MAX);
  const Address local = address.is_wildcard() ? Address{"127.0.0.1", address.port} : address;
  return *state / machine / (local.ToString() + ".token");
}

absl::Status WriteToken(const fs::path& path, const std::string& token) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (!error) error = kernels::ReplaceFile(path, token + "\n");
  if (!error) return absl::OkStatus();
  return absl::FailedPreconditionError(
      fmt::format("cannot write {}: {}", path.string(), error.message()));
}

}  // namespace

OwnToken::OwnToken() : made_(runtime::RandomSecret()) {}

absl::Status OwnToken::Publish(const Config& config, const Address& bound) {
  bound_ = bound;
  state_dir_ = config.state_dir;
  return Follow(config);
}

absl::Status OwnToken::Follow(const Config& config) {
  if (!config.token.empty()) Withdraw();
  if (!config.token.empty() || !files_.empty()) return absl::OkStatus();
  std::vector<absl::StatusOr<fs::path>> places = {TokenPath(bound_)};
  if (!state_dir_.empty()) places.emplace_back(fs::path(state_dir_) / "token");
  for (const auto& place : places) {
    const absl::Status status = place.ok() ? WriteToken(*place, made_) : place.status();
    if (status.ok()) {
      spdlog::info("the token is in {}", place->string());
      files_.push_back(*place);
    } else {
      spdlog::warn("{}", std::string(status.message()));
    }
  }
  // One place is enough.
  if (!files_.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "nowhere to write a token: set TENSORD_TOKEN or --state-dir");
}

void OwnToken::Withdraw() {
  for (std::error_code ignored; const fs::path& file : files_) fs::remove(file, ignored);
  files_.clear();
  made_ = runtime::RandomSecret();
}

}  // namespace tensord::app
