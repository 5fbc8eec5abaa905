#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "client/cpp/files/format.h"
#include "tensord/files.h"
#include "tensord/tensor.h"

namespace tensord {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

void Check(bool succeeded) {
  if (succeeded) return;
  client::Reject(ErrorKind::kFile, "cannot be written: {}", std::generic_category().message(errno));
}

void Write(const fs::path& path, const fs::path& replaced,
           std::span<const std::span<const std::byte>> parts) {
  struct stat old = {};
  const bool replacing = stat(replaced.c_str(), &old) == 0;
  if (replacing && !S_ISREG(old.st_mode)) client::Reject(ErrorKind::kFile, "is not a regular file");
  // Renaming would get around a file's being read-only.
  if (replacing) Check(access(replaced.c_str(), W_OK) == 0);
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "wbxe"));
  Check(file != nullptr);
  if (replacing) Check(fchmod(fileno(file.get()), old.st_mode & 0777) == 0);
  for (const std::span<const std::byte> part : parts) {
    Check(part.empty() || std::fwrite(part.data(), part.size(), 1, file.get()) == 1);
  }
  Check(std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0);
}

}  // namespace

StagedFile::StagedFile(const fs::path& path, std::span<const std::span<const std::byte>> parts) {
  // A link stays, and the file that it names is replaced.
  std::error_code absent;
  destination_ = fs::canonical(path, absent);
  if (absent) destination_ = path;
  temporary_ = destination_.parent_path() / fmt::format(".tensord-{:x}.tmp", client::RandomSeed());
  try {
    client::InFile(path, [&] { Write(temporary_, destination_, parts); });
  } catch (...) {
    unlink(temporary_.c_str());
    throw;
  }
}

StagedFile::StagedFile(StagedFile&& other) noexcept
    : destination_(std::move(other.destination_)),
      temporary_(std::exchange(other.temporary_, {})) {}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void StagedFile::Commit() {
  client::InFile(destination_,
                 [&] { Check(std::rename(temporary_.c_str(), destination_.c_str()) == 0); });
  temporary_.clear();
}

}  // namespace tensord
