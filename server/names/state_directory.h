// The state directory's files. Every call here may block on the disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/names/descriptor.h"
#include "server/names/state_file.h"

namespace tensord::names {

using Path = std::filesystem::path;

// A directory that no other daemon has open. A tenant's name must be safe as a file's.
class StateDirectory {
 public:
  // Makes it if it is missing. The lock ends with this object, or with the process.
  static absl::StatusOr<StateDirectory> Open(const Path& root);

  Path FileOf(const std::string& tenant, std::string_view name) const;
  // The tenant's files. Removes the drafts that a crash left.
  absl::StatusOr<std::vector<Path>> Scan(const std::string& tenant) const;
  // Makes the tenant's renames and removals outlast a loss of power.
  absl::Status Sync(const std::string& tenant) const;

 private:
  StateDirectory(Path root, Descriptor lock) : root_(std::move(root)), lock_(std::move(lock)) {}

  Path root_;
  Descriptor lock_;
};

// A file that is written beside its destination, and removed unless it is committed. After a
// failure, its calls do nothing but give that again.
class DraftFile {
 public:
  explicit DraftFile(Path destination);
  DraftFile(const DraftFile&) = delete;
  ~DraftFile();

  const absl::Status& Write(int64_t offset, ByteSpan bytes);
  // Waits until the bytes are on the disk.
  const absl::Status& Flush();
  // After that, puts it in the destination's place in one step.
  const absl::Status& Commit();

 private:
  const Path destination_;
  const Path path_;
  const Descriptor file_;
  absl::Status status_;
};

// The bytes stay for as long as the pointer does.
absl::StatusOr<std::shared_ptr<const ByteSpan>> MapFile(const Path& path);
// One that is missing counts as removed.
absl::Status RemoveFile(const Path& path);
// Renames it to what no scan finds, and returns that.
absl::StatusOr<Path> SetAside(const Path& path);

}  // namespace tensord::names
