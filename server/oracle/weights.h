// Small safetensors files of float32. The clients' readers stream any size and dtype, and the
// daemon links neither.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace tensord::oracle {

struct Weight {
  std::vector<uint64_t> shape;
  // Row-major.
  std::vector<float> values;
};

struct WeightFile {
  static constexpr uint64_t kMaxBytes = 1 << 20;

  std::map<std::string, Weight> tensors;
  std::map<std::string, std::string> metadata;
};

// An error leaves it to the caller to name the file.
absl::StatusOr<WeightFile> ReadWeights(const std::string& path);

// Text from a file, short and escaped for a message.
std::string Excerpt(std::string_view text);

template <typename... Arguments>
absl::Status BadFile(fmt::format_string<Arguments...> problem, Arguments&&... arguments) {
  return absl::InvalidArgumentError(fmt::format(problem, std::forward<Arguments>(arguments)...));
}

}  // namespace tensord::oracle
