#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/secrets.h"
#include "client/cli/terminal.h"

namespace tensord::cli {

void MakeToken(const Options& options, const std::string& path) {
  const std::string token = RandomToken();
  if (!path.empty()) WriteNewFile(path, token + "\n", /*is_secret=*/true);
  if (options.json) {
    nlohmann::ordered_json made = {{"hash", HashOf(token)}};
    if (path.empty()) made["token"] = token;
    return PrintJson(made);
  }
  if (path.empty()) fmt::print("For the client:\n{}\n\nFor its tenant's table:\n", token);
  fmt::print("tokens = [\"{}\"]\n", HashOf(token));
}

}  // namespace tensord::cli
