#include "server/app/unix_socket.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace tensord::app {
namespace {

std::string LastError() { return std::generic_category().message(errno); }

// Only a refusal shows that nobody listens.
bool IsDeadSocket(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool is_dead =
      connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
      errno == ECONNREFUSED;
  close(probe);
  return is_dead;
}

}  // namespace

absl::Status ListenOnSocket(const std::string& path, int mode,
                            absl::FunctionRef<absl::Status()> listen) {
  const auto refuse = [&](std::string_view problem) {
    return absl::UnavailableError(fmt::format("cannot listen on unix:{}: {}", path, problem));
  };
  // Never closed, and never removed: another daemon may have just opened it.
  const int lock = open((path + ".lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (lock < 0) return refuse(fmt::format("{}.lock: {}", path, LastError()));
  if (flock(lock, LOCK_EX | LOCK_NB) != 0) return refuse("it is busy with another tensord");
  std::error_code ignored;
  if (const auto found = std::filesystem::symlink_status(path, ignored); exists(found)) {
    if (!is_socket(found)) return refuse("a file that is no socket is there");
    if (!IsDeadSocket(path)) return refuse("it is busy with another program");
  }

  // So that it is never open to more users than it should be.
  const mode_t mask = umask(0077);
  absl::Status status = listen();
  umask(mask);
  if (status.ok() && chmod(path.c_str(), mode) != 0) return refuse(LastError());
  return status;
}

}  // namespace tensord::app
