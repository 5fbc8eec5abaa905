#include "client/cli/secrets.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "client/cli/commands.h"

namespace tensord::cli {

// The prefix tells it from a hash, to people and to scanners for leaked secrets.
std::string RandomToken() {
  std::array<unsigned char, 24> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a token");
  }
  return fmt::format("tensord_{:02x}", fmt::join(bytes, ""));
}

std::string HashOf(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), hash.data());
  return fmt::format("sha256:{:02x}", fmt::join(hash, ""));
}

void WriteNewFile(const std::filesystem::path& path, std::string_view text, bool is_secret) {
  const int file =
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_secret ? 0600 : 0644);
  if (file >= 0 && write(file, text.data(), text.size()) == std::ssize(text) && close(file) == 0) {
    return;
  }
  const std::string cause = std::generic_category().message(errno);
  if (file >= 0) unlink(path.c_str());
  throw UsageError(fmt::format("cannot write {:?}: {}", path.string(), cause));
}

}  // namespace tensord::cli
