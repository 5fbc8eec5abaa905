#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/names/state_directory.h"
#include "server/names/version.h"
#include "server/runtime/runtime.h"

namespace tensord::names {

inline constexpr int64_t kMaxNamesPerTenant = 16'384;

// Between a program and the bytes that keep it, which are the protocol's.
struct ProgramCodec {
  // With the programs that it uses, and `name` in place of its own.
  std::string (*write)(const ops::Program& program, const std::string& name);
  // Sets the bundle's program and its size.
  absl::Status (*read)(std::string_view bytes, runtime::Bundle& bundle);
};

// What a client asks to publish.
struct Submission {
  std::string name;
  // One, or those that are bound to the program. They are dense.
  std::vector<runtime::Tensor> tensors;
  std::shared_ptr<const ops::Program> program;
  bool persist = false;
  bool shared = false;
  bool pin = false;
  kernels::Fence cancelled = kernels::Fence::Pending();
};

// One tenant's names. Any thread may read them, and never waits for a disk. The calls that change
// them do wait, and must come one at a time.
class Shelf {
 public:
  // `directory` is null if the daemon has none.
  Shelf(runtime::Runtime& runtime, runtime::Tenant& tenant, const StateDirectory* directory,
        ProgramCodec codec);

  // Loads the tenant's files, and logs what is wrong with any.
  void Restore();
  // Undoes that, and drops the other names too.
  void Clear();
  // A failure leaves the earlier version, unless it is that of the directory's last sync.
  absl::StatusOr<VersionPtr> Publish(Submission submission);
  // False if there is no such name.
  absl::StatusOr<bool> Delete(std::string_view name);

  // Null if the reader sees none.
  VersionPtr Find(const runtime::Tenant& reader, std::string_view name) const;
  // Those that the reader sees past `after`, in order. False once `visit` is, which must be brief.
  bool List(const runtime::Tenant& reader, std::string_view after,
            absl::FunctionRef<bool(const Version&)> visit) const;

 private:
  using Versions = std::map<std::string, VersionPtr, std::less<>>;

  void RestoreFile(const Path& path);
  absl::Status Load(const StateFile& file, Version& version);
  absl::Status Fill(Version& version, std::vector<runtime::Tensor> tensors,
                    std::optional<std::string_view> program);
  absl::Status Stage(Version& version, const Version* old, std::string_view program,
                     const kernels::Fence& cancelled, std::optional<DraftFile>& draft);
  // With null, it deletes the name.
  void Put(const std::string& name, VersionPtr version);
  const Versions& VisibleTo(const runtime::Tenant& reader) const {
    return &reader == &tenant_ ? all_ : shared_;
  }

  runtime::Runtime& runtime_;
  runtime::Tenant& tenant_;
  const StateDirectory* const directory_;
  const ProgramCodec codec_;
  const std::shared_ptr<runtime::Account> account_;

  int64_t disk_bytes_ = 0;
  // Files that it could not read, and so must not replace, with the reason.
  std::map<Path, absl::Status> unread_;

  // Held to change these, and by other threads to read them.
  mutable std::mutex mutex_;
  Versions all_;
  Versions shared_;
};

}  // namespace tensord::names
