#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "client/cli/certificates.h"
#include "client/cli/commands.h"
#include "client/cli/secrets.h"
#include "client/cli/terminal.h"

namespace tensord::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDaemonConfig =
    R"(# The daemon's settings. `tensord --help` lists them all.
listen = "{}:7447"
tls-cert = {}
tls-key = {}
# The hash of the token in admin.token.
admin-tokens = ["{}"]

# A table for each tenant, with a line from `tensorctl token`. SIGHUP reloads them.
# [tenants.NAME]
# tokens = ["sha256:..."]
# memory = "16GiB"
)";

constexpr std::string_view kClientConfig =
    R"(# For the admin on this machine, as TENSORD_CLIENT_CONFIG.
address = "127.0.0.1:7447"
ca = "ca.pem"
token-file = "admin.token"
)";

struct NewFile {
  const char* name;
  std::string text;
  bool is_secret;
  const char* purpose;
};

// TOML takes JSON's strings.
std::string Quoted(const fs::path& path) { return nlohmann::json(path.string()).dump(); }

std::vector<NewFile> FilesFor(const fs::path& directory, std::vector<std::string> hosts) {
  const char* const listen = hosts.empty() ? "127.0.0.1" : "0.0.0.0";
  hosts.insert(hosts.end(), {"localhost", "127.0.0.1", "::1"});
  const auto [authority, certificate, key] = IssueCertificates(hosts);
  const std::string token = RandomToken();
  const std::string config = fmt::format(kDaemonConfig, listen, Quoted(directory / "cert.pem"),
                                         Quoted(directory / "key.pem"), HashOf(token));
  return {{"ca.pem", authority, false, "give it to every client"},
          {"cert.pem", certificate, false, "the daemon's certificate"},
          {"key.pem", key, true, "its key, a secret"},
          {"admin.token", token + "\n", true, "an admin's token, a secret"},
          {"client.toml", std::string(kClientConfig), false, "for TENSORD_CLIENT_CONFIG"},
          {"tensord.toml", config, false, "for tensord --config"}};
}

// All of them, or none.
void WriteAll(const fs::path& directory, const std::vector<NewFile>& files) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (error) {
    throw UsageError(fmt::format("cannot make {:?}: {}", directory.string(), error.message()));
  }
  size_t written = 0;
  try {
    for (; written < files.size(); ++written) {
      WriteNewFile(directory / files[written].name, files[written].text, files[written].is_secret);
    }
  } catch (const UsageError&) {
    while (written > 0) fs::remove(directory / files[--written].name, error);
    throw;
  }
}

}  // namespace

void Init(const Options& options, const InitOptions& init) {
  const fs::path directory = fs::absolute(init.directory);
  const std::vector<NewFile> files = FilesFor(directory, init.hosts);
  WriteAll(directory, files);
  std::vector<std::string> paths;
  for (const NewFile& file : files) {
    paths.push_back(directory / file.name);
    if (!options.json) fmt::print("{}: {}\n", Printable(paths.back()), file.purpose);
  }
  if (options.json) PrintJson({{"files", paths}});
}

}  // namespace tensord::cli
