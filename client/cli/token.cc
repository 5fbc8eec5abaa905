#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"

namespace tensord::cli {
namespace {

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

// Never over another file, which may hold the only copy of a token.
void WriteSecret(const std::string& path, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file >= 0 && write(file, text.data(), text.size()) == std::ssize(text) && close(file) == 0) {
    return;
  }
  const std::string cause = std::generic_category().message(errno);
  if (file >= 0) unlink(path.c_str());
  throw UsageError(fmt::format("cannot write {:?}: {}", path, cause));
}

}  // namespace

void MakeToken(const Options& options, const std::string& path) {
  const std::string token = RandomToken();
  if (!path.empty()) WriteSecret(path, token + "\n");
  if (options.json) {
    nlohmann::ordered_json made = {{"hash", HashOf(token)}};
    if (path.empty()) made["token"] = token;
    return PrintJson(made);
  }
  if (path.empty()) fmt::print("For the client:\n{}\n\nFor its tenant's table:\n", token);
  fmt::print("tokens = [\"{}\"]\n", HashOf(token));
}

}  // namespace tensord::cli
