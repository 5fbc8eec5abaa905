// What the readers of the file formats share. Their errors leave it to the caller to name the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "client/cpp/reject.h"
#include "tensord/files.h"
#include "tensord/types.h"

namespace tensord::client {

class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  uint64_t size() const { return size_; }

  // These throw, before they allocate, if the range passes the end of the file.
  void ReadInto(uint64_t offset, std::span<std::byte> to);
  std::string ReadText(uint64_t offset, uint64_t size);
  // Little-endian.
  uint64_t ReadUnsigned(uint64_t offset, size_t size);

 private:
  void CheckRange(uint64_t offset, uint64_t size) const;

  std::ifstream stream_;
  uint64_t size_ = 0;
};

// Where a tensor lies in a file, which is known to be long enough for it.
struct StoredTensor {
  TensorType type;
  uint64_t offset = 0;
  bool big_endian = false;
  bool column_major = false;
  // The file's name for a dtype that we lack. It does not keep the file's others from being read.
  std::string unsupported_dtype = {};
};

using Directory = std::map<std::string, StoredTensor, std::less<>>;

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

Directory ReadNpyHeader(InputFile& file);
Directory ReadSafetensorsHeader(InputFile& file, Metadata& metadata);

// A piece of a file, short and escaped, for a message.
inline std::string Excerpt(std::string_view text) {
  constexpr size_t kShown = 80;
  return fmt::format("{:?}{}", text.substr(0, kShown), text.size() > kShown ? "..." : "");
}

// Runs `work`, and turns its errors into those of the file at `path`.
template <typename Work>
auto InFile(const std::filesystem::path& path, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), ErrorKind::kFile,
                fmt::format("{:?}: {}", path.string(), error.what()));
  }
}

}  // namespace tensord::client
