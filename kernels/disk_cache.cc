#include "kernels/disk_cache.h"

#include <openssl/sha.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"

#include "kernels/replace_file.h"

namespace tensord::kernels {
namespace {

namespace fs = std::filesystem;

// Of entries and of their drafts. No other file in the directory is ever removed.
constexpr char kPrefix[] = "kernel-";

std::string Digest(std::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

bool IsOurs(const std::string& name) {
  constexpr size_t kLength = sizeof kPrefix - 1 + 2 * SHA256_DIGEST_LENGTH;
  return absl::StartsWith(name, kPrefix) && std::min(name.find('.'), name.size()) == kLength;
}

}  // namespace

DiskCache::DiskCache(fs::path directory, int64_t limit_bytes)
    : directory_(std::move(directory)), limit_bytes_(limit_bytes) {}

fs::path DiskCache::PathOf(std::string_view key) const {
  return directory_ / (kPrefix + absl::BytesToHexString(Digest(key)));
}

// An entry is the digest of its value, and the value.
std::optional<std::string> DiskCache::Find(std::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const fs::path path = PathOf(key);
  std::ostringstream file;
  file << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string entry = std::move(file).str();
  if (entry.size() < SHA256_DIGEST_LENGTH) return std::nullopt;
  std::string value = entry.substr(SHA256_DIGEST_LENGTH);
  if (!entry.starts_with(Digest(value))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return value;
}

void DiskCache::Insert(std::string_view key, std::string_view value) {
  if (directory_.empty()) return;
  const std::string entry = Digest(value).append(value);
  const std::error_code error = Store(PathOf(key), entry);
  const std::lock_guard lock(mutex_);
  if (error && !std::exchange(warned_, true)) {
    spdlog::warn("cannot keep compiled kernels in {}: {}; set --kernel-cache", directory_.string(),
                 error.message());
  }
  room_ -= std::ssize(entry);
  if (!error && room_ < 0) Shrink();
}

std::error_code DiskCache::Store(const fs::path& path, std::string_view contents) const {
  std::error_code error;
  // Whoever can write here chooses the code that the GPU runs.
  if (fs::create_directories(directory_, error)) {
    fs::permissions(directory_, fs::perms::owner_all, error);
  }
  return error ? error : ReplaceFile(path, contents);
}

// Leaves an eighth of the limit free, so that the directory is not read for every entry.
void DiskCache::Shrink() {
  struct File {
    fs::file_time_type used;
    fs::path path;
    int64_t bytes;
  };
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator at(directory_, error), end; at != end; at.increment(error)) {
    std::error_code gone;
    File file = {at->last_write_time(gone), at->path(), static_cast<int64_t>(at->file_size(gone))};
    if (!gone && IsOurs(file.path.filename())) files.push_back(std::move(file));
  }
  std::ranges::sort(files, std::greater(), &File::used);
  room_ = limit_bytes_ / 8;
  int64_t bytes = room_;
  for (const File& file : files) {
    bytes += file.bytes;
    if (bytes > limit_bytes_) fs::remove(file.path, error);
  }
}

}  // namespace tensord::kernels
