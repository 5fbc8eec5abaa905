#include "server/names/shelf.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <utility>

#include "server/graph/error.h"
#include "server/names/persistence.h"
#include "server/runtime/limits.h"

namespace tensord::names {
namespace {

std::string WordsOf(const absl::Status& status) { return std::string(status.message()); }

int64_t NowInUnixMs() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

absl::Status PinInPlaceOf(const Version* old, Version& version) {
  const bool frees_room = old != nullptr && old->label.pinned;
  auto pins = runtime::Pin(**version.bundle, frees_room ? old->bundle->get() : nullptr);
  if (!pins.ok()) return pins.status();
  version.pins = *std::move(pins);
  version.label.pinned = true;
  return absl::OkStatus();
}

}  // namespace

Shelf::Shelf(runtime::Runtime& runtime, runtime::Tenant& tenant, const StateDirectory* directory,
             ProgramCodec codec)
    : runtime_(runtime),
      tenant_(tenant),
      directory_(directory),
      codec_(codec),
      account_(std::make_shared<runtime::Account>(tenant.account())) {}

void Shelf::Restore() {
  if (directory_ == nullptr) return;
  const auto files = directory_->Scan(tenant_.name());
  if (!files.ok()) {
    spdlog::error("the names of {} are not loaded: {}", tenant_.name(), WordsOf(files.status()));
    return;
  }
  for (const Path& path : *files) RestoreFile(path);
  if (!all_.empty()) spdlog::info("restored {} names of {}", all_.size(), tenant_.name());
}

void Shelf::Clear() {
  disk_bytes_ = 0;
  unread_.clear();
  Versions ended;
  const std::lock_guard lock(mutex_);
  ended.swap(all_);
  shared_.clear();
}

void Shelf::RestoreFile(const Path& path) {
  const auto bytes = MapFile(path);
  auto file = bytes.ok() ? ReadStateFile(**bytes) : bytes.status();
  if (!bytes.ok() || absl::IsUnimplemented(file.status())) {
    spdlog::warn("{} is left as it is: {}", path.string(), WordsOf(file.status()));
    unread_.emplace(path, file.status());
    return;
  }
  if (file.ok() && directory_->FileOf(tenant_.name(), file->label.name) != path) {
    file = absl::DataLossError(fmt::format("it is the file of {:?}", file->label.name));
  }
  if (!file.ok()) {
    const auto aside = SetAside(path);
    spdlog::error(
        "{} is damaged: {}; {}", path.string(), WordsOf(file.status()),
        aside.ok() ? "it is set aside as " + aside->filename().string() : WordsOf(aside.status()));
    if (!aside.ok()) unread_.emplace(path, file.status());
    return;
  }

  Version version = {tenant_.name(), file->label, std::ssize(**bytes)};
  version.label.pinned = false;
  const std::string title = fmt::format("{:?} of {}", file->label.name, tenant_.name());
  if (const absl::Status loaded = Load(*file, version); !loaded.ok()) {
    spdlog::error("{} is not loaded: {}", title, WordsOf(loaded));
    version.bundle = absl::FailedPreconditionError(fmt::format(
        "{} is on the disk, but the daemon could not load it: {}", title, WordsOf(loaded)));
  } else if (file->label.pinned) {
    const absl::Status pinned = PinInPlaceOf(nullptr, version);
    if (!pinned.ok()) spdlog::warn("{} is not pinned: {}", title, WordsOf(pinned));
  }
  Put(file->label.name, std::make_shared<Version>(std::move(version)));
}

absl::Status Shelf::Load(const StateFile& file, Version& version) {
  const runtime::Machine& machine = runtime_.machine();
  const bool has_device = machine.Find(file.label.device, machine.host()).ok();
  auto tensors =
      LoadTensors(*runtime_.OpenAnonymous(tenant_), file, has_device ? file.label.device : "");
  if (!tensors.ok()) return tensors.status();
  std::optional<std::string_view> program;
  if (file.program) {
    program.emplace(reinterpret_cast<const char*>(file.program->data()), file.program->size());
  }
  return Fill(version, *std::move(tensors), program);
}

// A program always comes from its bytes, so it is the same before and after a restart.
absl::Status Shelf::Fill(Version& version, std::vector<runtime::Tensor> tensors,
                         std::optional<std::string_view> program) {
  runtime::Bundle bundle = {std::move(tensors)};
  if (!bundle.tensors.empty()) bundle.device = runtime_.machine().names()[bundle.tensors[0].device];
  version.label.device = bundle.device;
  if (program) {
    absl::Status status = codec_.read(*program, bundle);
    if (status.ok()) status = InferSignature(bundle, version);
    if (!status.ok()) return status;
  }
  version.bundle = runtime::Claim(bundle, account_, runtime::Role::kPublisher);
  return version.bundle.status();
}

absl::StatusOr<VersionPtr> Shelf::Publish(Submission submission) {
  const std::string& name = submission.name;
  const VersionPtr old = Find(tenant_, name);
  absl::Status status;
  if (old == nullptr) {
    status = runtime::CheckLimit(all_.size() + 1, kMaxNamesPerTenant, "names of a tenant");
  }
  std::optional<std::string> program;
  if (submission.program != nullptr) {
    status.Update(submission.program->flaw());
    if (status.ok()) program = codec_.write(*submission.program, name);
  }
  Version version = {tenant_.name(),
                     {name, old != nullptr ? old->label.version + 1 : 1, NowInUnixMs(),
                      submission.shared, submission.pin}};
  if (status.ok()) status = Fill(version, std::move(submission.tensors), program);

  // The file first, so that two versions are pinned only for a moment.
  std::optional<DraftFile> draft;
  if (status.ok() && submission.persist) {
    status = Stage(version, old.get(), program.value_or(""), submission.cancelled, draft);
  }
  if (status.ok() && submission.pin) status = PinInPlaceOf(old.get(), version);
  if (submission.cancelled.passed()) status.Update(absl::CancelledError("cancelled"));

  // A file that stayed would bring the old version back at the next start.
  const bool changes_disk = draft || (old != nullptr && old->file_bytes > 0);
  if (status.ok() && changes_disk) {
    status = draft ? draft->Commit() : RemoveFile(directory_->FileOf(tenant_.name(), name));
  }
  if (!status.ok()) return status;
  VersionPtr published = std::make_shared<Version>(std::move(version));
  Put(name, published);
  if (changes_disk) status = directory_->Sync(tenant_.name());
  if (!status.ok()) return status;
  return published;
}

absl::Status Shelf::Stage(Version& version, const Version* old, std::string_view program,
                          const kernels::Fence& cancelled, std::optional<DraftFile>& draft) {
  if (directory_ == nullptr) {
    return absl::FailedPreconditionError("the daemon has no --state-dir, so nothing can persist");
  }
  const Path path = directory_->FileOf(tenant_.name(), version.label.name);
  if (const auto unread = unread_.find(path); unread != unread_.end()) {
    return absl::FailedPreconditionError(
        fmt::format("the name has a file that the daemon does not replace, since {}; pick "
                    "another name, or have the operator move {} and restart",
                    WordsOf(unread->second), path.filename().string()));
  }
  const runtime::Bundle& bundle = **version.bundle;
  std::vector<ir::TensorType> types;
  types.reserve(bundle.tensors.size());
  for (const runtime::Tensor& tensor : bundle.tensors) types.push_back(tensor.type);
  const StateFileLayout layout(version.label, types,
                               bundle.program ? std::optional(std::ssize(program)) : std::nullopt);

  const int64_t others = disk_bytes_ - (old != nullptr ? old->file_bytes : 0);
  if (const int64_t quota = tenant_.terms().disk_bytes; layout.file_bytes > quota - others) {
    return absl::ResourceExhaustedError(
        fmt::format("its file takes {} bytes, and the other names of {} take {} of a disk quota "
                    "of {}",
                    layout.file_bytes, tenant_.name(), others, quota));
  }
  version.file_bytes = layout.file_bytes;
  return WriteStateFile(*runtime_.OpenAnonymous(tenant_), layout, bundle.tensors, program,
                        cancelled, draft.emplace(path));
}

absl::StatusOr<bool> Shelf::Delete(std::string_view name) {
  const VersionPtr old = Find(tenant_, name);
  if (old == nullptr) return false;
  const bool has_file = old->file_bytes > 0;
  absl::Status status;
  if (has_file) status = RemoveFile(directory_->FileOf(tenant_.name(), name));
  if (!status.ok()) return status;
  Put(old->label.name, nullptr);
  if (has_file) status = directory_->Sync(tenant_.name());
  if (!status.ok()) return status;
  return true;
}

// Its callers hold any old version, which therefore ends outside the lock.
void Shelf::Put(const std::string& name, VersionPtr version) {
  const std::lock_guard lock(mutex_);
  if (const auto old = all_.extract(name)) disk_bytes_ -= old.mapped()->file_bytes;
  shared_.erase(name);
  if (version == nullptr) return;
  disk_bytes_ += version->file_bytes;
  if (version->label.shared) shared_.emplace(name, version);
  all_.emplace(name, std::move(version));
}

VersionPtr Shelf::Find(const runtime::Tenant& reader, std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const Versions& visible = VisibleTo(reader);
  const auto found = visible.find(name);
  return found != visible.end() ? found->second : nullptr;
}

bool Shelf::List(const runtime::Tenant& reader, std::string_view after,
                 absl::FunctionRef<bool(const Version&)> visit) const {
  const std::lock_guard lock(mutex_);
  const Versions& visible = VisibleTo(reader);
  for (auto next = visible.upper_bound(after); next != visible.end(); ++next) {
    if (!visit(*next->second)) return false;
  }
  return true;
}

}  // namespace tensord::names
