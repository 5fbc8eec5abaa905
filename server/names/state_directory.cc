#include "server/names/state_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

namespace tensord::names {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileExtension = ".safetensors";
constexpr const char* kDraftExtension = ".draft";

// A client may read this, so it names no path.
absl::Status DiskError(std::string_view action, int error = errno) {
  const std::string message =
      fmt::format("cannot {}: {}", action, std::generic_category().message(error));
  const bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return is_full ? absl::ResourceExhaustedError(message) : absl::InternalError(message);
}

absl::Status SyncDirectory(const Path& path) {
  const Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.get() >= 0 && fsync(directory.get()) == 0) return absl::OkStatus();
  return DiskError("sync the state directory");
}

// With the two directories above it. Only the daemon's user may read them.
int CreatePrivately(const Path& path) {
  for (const Path& directory : {path.parent_path().parent_path(), path.parent_path()}) {
    if (mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) return -1;
  }
  return open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
}

bool HasDigestAsStem(const Path& path) {
  const std::string stem = path.stem();
  return stem.size() == StateFileLayout::kChecksumBytes &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

absl::StatusOr<StateDirectory> StateDirectory::Open(const Path& root) {
  const auto refusal = [&](const std::string& why) {
    return absl::FailedPreconditionError(
        fmt::format("cannot use the state directory {}: {}", root.string(), why));
  };
  std::error_code error;
  if (fs::create_directories(root, error)) SyncDirectory(root / "..").IgnoreError();
  if (error) return refusal(error.message());
  Descriptor lock(open((root / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lock.get() < 0 || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return refusal(errno == EWOULDBLOCK ? "another daemon has it open"
                                        : std::generic_category().message(errno));
  }
  return StateDirectory(root, std::move(lock));
}

Path StateDirectory::FileOf(const std::string& tenant, std::string_view name) const {
  return root_ / "names" / tenant / (Sha256().Add(BytesOf(name)).Finish() + kFileExtension);
}

absl::StatusOr<std::vector<Path>> StateDirectory::Scan(const std::string& tenant) const {
  std::vector<Path> files;
  std::error_code error;
  for (fs::directory_iterator entry(root_ / "names" / tenant, error), end; !error && entry != end;
       entry.increment(error)) {
    const Path& path = entry->path();
    if (!HasDigestAsStem(path)) continue;
    if (path.extension() == kFileExtension) files.push_back(path);
    if (path.extension() == kDraftExtension) RemoveFile(path).IgnoreError();
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return DiskError("list the tenant's files", error.value());
  }
  std::ranges::sort(files);
  return files;
}

absl::Status StateDirectory::Sync(const std::string& tenant) const {
  absl::Status status = SyncDirectory(root_ / "names" / tenant);
  status.Update(SyncDirectory(root_ / "names"));
  status.Update(SyncDirectory(root_));
  return status;
}

DraftFile::DraftFile(Path destination)
    : destination_(std::move(destination)),
      path_(Path(destination_).replace_extension(kDraftExtension)),
      file_(CreatePrivately(path_)),
      status_(file_.get() >= 0 ? absl::OkStatus() : DiskError("create its file")) {}

DraftFile::~DraftFile() { RemoveFile(path_).IgnoreError(); }

const absl::Status& DraftFile::Write(int64_t offset, ByteSpan bytes) {
  while (status_.ok() && !bytes.empty()) {
    const ssize_t written = pwrite(file_.get(), bytes.data(), bytes.size(), offset);
    if (written >= 0) {
      offset += written;
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      status_ = DiskError("write its file");
    }
  }
  return status_;
}

const absl::Status& DraftFile::Flush() {
  if (status_.ok() && fsync(file_.get()) != 0) status_ = DiskError("write its file");
  return status_;
}

const absl::Status& DraftFile::Commit() {
  if (status_.ok() && rename(path_.c_str(), destination_.c_str()) != 0) {
    status_ = DiskError("rename its file");
  }
  return status_;
}

absl::StatusOr<std::shared_ptr<const ByteSpan>> MapFile(const Path& path) {
  // Opening a pipe would wait for ever.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat facts = {};
  if (file.get() < 0 || fstat(file.get(), &facts) != 0) return DiskError("read it");
  if (!S_ISREG(facts.st_mode)) return absl::InternalError("it is not a regular file");
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) return std::make_shared<const ByteSpan>();
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return DiskError("read it");
  std::shared_ptr<const ByteSpan> bytes(new ByteSpan(static_cast<const std::byte*>(start), size),
                                        [start, size](const ByteSpan* span) {
                                          munmap(start, size);
                                          delete span;
                                        });
  // A bad sector is an error here, and would be a signal later.
  if (madvise(start, size, MADV_POPULATE_READ) != 0 && errno == EFAULT) {
    return DiskError("read it", EIO);
  }
  return bytes;
}

absl::Status RemoveFile(const Path& path) {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return DiskError("remove its file");
}

absl::StatusOr<Path> SetAside(const Path& path) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  Path aside = fmt::format("{}.damaged-{}", path.string(), now / std::chrono::milliseconds(1));
  if (rename(path.c_str(), aside.c_str()) != 0) return DiskError("set it aside");
  return aside;
}

}  // namespace tensord::names
