#include "client/cli/bindings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "client/cli/commands.h"

namespace tensord::cli {
namespace {

namespace fs = std::filesystem;

// A shell leaves the ~ of x=~/file alone in some places.
std::string ExpandHome(const std::string& path) {
  const char* home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool HasExtension(const fs::path& path, std::string_view extension) {
  return std::ranges::equal(path.extension().string(), extension,
                            [](unsigned char a, char b) { return std::tolower(a) == b; });
}

bool IsNpy(const fs::path& path) { return HasExtension(path, ".npy"); }
bool IsWritable(const std::string& path) {
  return IsNpy(path) || HasExtension(path, ".safetensors");
}

// Either side of FILE:KEY may hold colons, so the file is the longest start that can be one.
std::pair<std::string, std::string> SplitKey(const std::string& text,
                                             bool (*is_file)(const std::string&)) {
  if (is_file(text)) return {text, ""};
  for (size_t end = text.size(); end-- > 0;) {
    if (text[end] == ':' && is_file(text.substr(0, end))) {
      return {text.substr(0, end), text.substr(end + 1)};
    }
  }
  return {text, ""};
}

TensorType ParseType(const std::string& text) {
  const size_t bracket = text.find('[');
  const auto shape = nlohmann::json::parse(text.substr(bracket), nullptr, false);
  const auto is_side = [](const nlohmann::json& side) { return side.is_number_unsigned(); };
  std::string why = "its sides must be counts";
  try {
    if (shape.is_array() && std::all_of(shape.begin(), shape.end(), is_side)) {
      return {ParseDType(text.substr(0, bracket)), shape.get<Shape>()};
    }
  } catch (const Error& error) {
    why = error.what();
  }
  throw UsageError(
      fmt::format("{:?} is neither a file nor a type such as float32[4,8]: {}", text, why));
}

// `typed` is how a message shows it.
Sink SinkTo(const std::string& name, const std::string& file, const std::string& typed) {
  Sink sink = {.name = name};
  const auto [path, key] = SplitKey(ExpandHome(file), IsWritable);
  const auto fail = [&](std::string_view why) {
    throw UsageError(fmt::format("{}: {}", typed, why));
  };
  if (!IsWritable(path)) fail("the file's name must end in .npy or .safetensors");
  if (IsNpy(path) && !key.empty()) fail("a .npy file has no keys");
  if (!fs::is_directory(fs::absolute(path).parent_path())) fail("there is no such directory");
  if (fs::is_directory(path)) fail("that is a directory");
  sink.path = path;
  if (!IsNpy(path)) sink.key = key.empty() ? sink.name : key;
  return sink;
}

Sink ParseSink(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return {text};
  return SinkTo(text.substr(0, equals), text.substr(equals + 1), fmt::format("--out {:?}", text));
}

// The same for every spelling of one file.
fs::path Identity(const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); }

}  // namespace

Source Source::Parse(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == text.size()) {
    throw UsageError(fmt::format("--in takes NAME=FILE, but got {:?}", text));
  }
  const std::string name = text.substr(0, equals);
  const std::string file = text.substr(equals + 1);
  const std::string path = SplitKey(ExpandHome(file), Exists).first;
  if (!Exists(path) && path.ends_with(']') && path.find('[') != std::string::npos) {
    return {name, ParseType(path)};
  }
  return Open(name, file);
}

Source Source::Open(const std::string& name, const std::string& file) {
  Source source = {.name = name};
  const auto [path, key] = SplitKey(ExpandHome(file), Exists);
  source.file.emplace(path);
  source.key = key.empty() && source.file->names().size() > 1 ? source.name : key;
  source.type = source.file->type(source.key);
  return source;
}

Sink Sink::To(const std::string& name, const std::string& file) {
  return SinkTo(name, file, fmt::format("{:?}", file));
}

std::vector<Sink> Sink::Parse(const std::vector<std::string>& texts) {
  std::vector<Sink> sinks;
  sinks.reserve(texts.size());
  for (const std::string& text : texts) sinks.push_back(ParseSink(text));
  RequireDistinct(sinks, texts);
  return sinks;
}

void Sink::RequireDistinct(const std::vector<Sink>& sinks, const std::vector<std::string>& texts) {
  std::set<std::pair<fs::path, std::string>> taken;
  for (size_t i = 0; i < sinks.size(); ++i) {
    const Sink& sink = sinks[i];
    if (!sink.path.empty() && !taken.emplace(Identity(sink.path), sink.key).second) {
      throw UsageError(fmt::format(
          "--out {:?} would overwrite another --out; only a safetensors file holds several, "
          "under different keys",
          texts[i]));
    }
  }
}

void WriteFiles(const std::vector<Sink>& sinks, const NamedArrays& results) {
  std::vector<StagedFile> staged;
  std::map<fs::path, NamedArrays> safetensors;
  for (const Sink& sink : sinks) {
    if (sink.path.empty()) continue;
    if (IsNpy(sink.path)) {
      staged.push_back(StageNpy(sink.path, *results.at(sink.name)));
    } else {
      safetensors[Identity(sink.path)][sink.key] = results.at(sink.name);
    }
  }
  for (const auto& [path, arrays] : safetensors) staged.push_back(StageSafetensors(path, arrays));
  for (StagedFile& file : staged) file.Commit();
}

}  // namespace tensord::cli
