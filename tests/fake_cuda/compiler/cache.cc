#include "tests/fake_cuda/compiler/cache.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <iterator>

#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/base/violation.h"

namespace fake_cuda {

std::string Digest(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + 12, ""));
}

std::filesystem::path Cached(std::string_view key, std::string_view extension,
                             const std::function<void(const std::filesystem::path&)>& make) {
  auto path = settings().cache / (Digest(key) += extension);
  if (exists(path)) return path;
  create_directories(settings().cache);
  const std::filesystem::path draft = fmt::format("{}.{}", path.string(), gettid());
  make(draft);
  rename(draft, path);
  return path;
}

std::string ReadFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  Require(file.is_open(), CUDA_ERROR_OPERATING_SYSTEM, "cannot read {}", path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

void WriteFile(const std::filesystem::path& path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  file << text << std::flush;
  Require(file.good(), CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", path.string());
}

}  // namespace fake_cuda
