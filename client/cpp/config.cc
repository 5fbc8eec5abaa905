#include "client/cpp/config.h"

#include <toml++/toml.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "client/cpp/reject.h"
#include "client/cpp/text.h"

namespace tensord::client {
namespace {

constexpr std::string_view kFileKeys[] = {"token-file", "ca", "client-cert", "client-key"};

// Empty if there is no file to read.
std::filesystem::path Locate() {
  std::error_code error;
  if (std::string named = Environment("TENSORD_CLIENT_CONFIG"); !named.empty()) {
    if (std::filesystem::exists(named, error)) return named;
    Reject(ErrorKind::kFile, "{:?}, which TENSORD_CLIENT_CONFIG names: {}", named,
           error ? error.message() : std::generic_category().message(ENOENT));
  }
  std::filesystem::path directory = Environment("XDG_CONFIG_HOME");
  if (directory.empty()) directory = Environment("HOME") + "/.config";
  const std::filesystem::path usual = directory / "tensord" / "client.toml";
  return std::filesystem::exists(usual, error) ? usual : "";
}

toml::table Parse(const std::string& path) {
  if (std::filesystem::is_directory(path)) {
    Reject(ErrorKind::kFile, "{:?}: expected a TOML file, not a directory", path);
  }
  try {
    return toml::parse_file(path);
  } catch (const toml::parse_error& error) {
    const toml::source_position& where = error.source().begin;
    Reject(ErrorKind::kFile, "{:?}{}: {}", path, where ? fmt::format(", line {}", where.line) : "",
           error.description());
  }
}

DType ParseFloating(const Config& config, const std::string& text) {
  using enum DType;
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    if (Name(dtype) == Normalize(text)) return dtype;
  }
  config.Blame("dtype", fmt::format("{:?} is not float16, bfloat16, float32 or float64", text));
}

}  // namespace

Config Config::Load() {
  Config config = {.path = Locate()};
  if (config.path.empty()) return config;
  for (const auto& [name, node] : Parse(config.path)) {
    const std::string key(name.str());
    const bool is_file = std::ranges::count(kFileKeys, key) > 0;
    if (key != "address" && key != "device" && key != "dtype" && !is_file) {
      config.Blame(key, fmt::format("there is no such key; the keys are address, device, dtype, {}",
                                    fmt::join(kFileKeys, ", ")));
    }
    if (!node.is_string()) config.Blame(key, "the value must be a string, in quotes");
    const std::string text = Trim(node.as_string()->get());
    if (text.empty()) config.Blame(key, "the value is empty; leave the key out for the default");
    if (key == "address") config.address = text;
    if (key == "device") config.device = text;
    if (key == "dtype") config.dtype = ParseFloating(config, text);
    if (is_file) {
      config.files[key] = config.path.parent_path() /
                          (text.starts_with("~/") ? Environment("HOME") + text.substr(1) : text);
    }
  }
  return config;
}

void Config::Blame(std::string_view key, std::string_view problem) const {
  Reject(ErrorKind::kFile, "{:?}, key {:?}: {}", path.string(), key, problem);
}

}  // namespace tensord::client
