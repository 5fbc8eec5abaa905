// The format: a 64-bit length, a JSON object that describes each tensor, and their bytes.
#include "server/oracle/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "absl/strings/escaping.h"

namespace tensord::oracle {
namespace {

using nlohmann::json;

absl::StatusOr<std::string> ReadBytes(const std::string& path) {
  std::error_code error;
  // This also refuses a pipe, which could be waited on for ever.
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) return BadFile("it is not a regular file");
  if (error) return BadFile("cannot read it: {}", error.message());
  if (size > WeightFile::kMaxBytes) {
    return BadFile("it has {} bytes; the limit is {}", size, WeightFile::kMaxBytes);
  }
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    return BadFile("cannot read it: {}", std::strerror(errno));
  }
  return bytes;
}

std::optional<std::vector<uint64_t>> Counts(const json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), std::mem_fn(&json::is_number_unsigned))) {
    return std::nullopt;
  }
  return list->get<std::vector<uint64_t>>();
}

absl::StatusOr<Weight> ReadTensor(const json& entry, std::span<const char> data) {
  constexpr size_t kMaxRank = 8;
  const auto dtype = entry.find("dtype");
  const auto shape = Counts(entry, "shape");
  const auto offsets = Counts(entry, "data_offsets");
  if (dtype == entry.end() || !dtype->is_string()) return BadFile("its dtype must be a name");
  if (const auto name = dtype->get<std::string>(); name != "F32") {
    return BadFile("its dtype is {}; save it as float32", Excerpt(name));
  }
  if (!shape || shape->size() > kMaxRank) {
    return BadFile("its shape must be a list of up to {} counts", kMaxRank);
  }
  if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
    return BadFile("its data_offsets must be a start and an end");
  }
  if (offsets->back() > data.size()) {
    return BadFile("it ends at byte {} of {}, so the file is cut short", offsets->back(),
                   data.size());
  }
  data = data.first(offsets->back()).subspan(offsets->front());
  // Exact for all that could fit, and it cannot wrap.
  double bytes = sizeof(float);
  for (const uint64_t side : *shape) bytes *= static_cast<double>(side);
  if (bytes != static_cast<double>(data.size())) {
    return BadFile("the shape {} takes {} bytes, but its offsets span {}", *shape, bytes,
                   data.size());
  }
  Weight weight = {*shape, std::vector<float>(data.size() / sizeof(float))};
  std::ranges::copy(data, reinterpret_cast<char*>(weight.values.data()));
  return weight;
}

}  // namespace

absl::StatusOr<WeightFile> ReadWeights(const std::string& path) {
  constexpr size_t kMaxTensors = 64;
  const absl::StatusOr<std::string> bytes = ReadBytes(path);
  if (!bytes.ok()) return bytes.status();
  uint64_t length = 0;
  if (bytes->size() <= sizeof length || (*bytes)[sizeof length] != '{') {
    return BadFile("it is not a safetensors file: it starts with {}", Excerpt(*bytes));
  }
  std::memcpy(&length, bytes->data(), sizeof length);
  const auto rest = std::span(*bytes).subspan(sizeof length);
  if (length > rest.size()) {
    return BadFile("its header has {} of {} bytes, so the file is cut short", rest.size(), length);
  }
  const json header = json::parse(rest.data(), rest.data() + length, nullptr, false);
  if (!header.is_object()) return BadFile("its header is not valid JSON");

  WeightFile file;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.items()) {
        if (value.is_string()) file.metadata[key] = value.get<std::string>();
      }
      continue;
    }
    // They may overlap, so the file's size is no bound on theirs.
    if (file.tensors.size() == kMaxTensors) return BadFile("it has over {} tensors", kMaxTensors);
    absl::StatusOr<Weight> weight = ReadTensor(entry, rest.subspan(length));
    if (!weight.ok()) {
      return BadFile("tensor {}: {}", Excerpt(name), std::string(weight.status().message()));
    }
    file.tensors[name] = *std::move(weight);
  }
  return file;
}

std::string Excerpt(std::string_view text) {
  constexpr size_t kShown = 40;
  return fmt::format("\"{}\"{}", absl::CHexEscape(std::string(text.substr(0, kShown))),
                     text.size() > kShown ? "..." : "");
}

}  // namespace tensord::oracle
