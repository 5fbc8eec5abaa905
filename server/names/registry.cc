#include "server/names/registry.h"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "server/graph/error.h"
#include "server/runtime/limits.h"

namespace tensord::names {
namespace {

absl::Status NoOwnName(std::string_view name) {
  return absl::NotFoundError(
      fmt::format("nothing is published as {:?}; another tenant's name needs its owner too", name));
}

}  // namespace

Registry::Registry(runtime::Runtime& runtime, std::optional<StateDirectory> directory,
                   ProgramCodec codec)
    : runtime_(runtime), directory_(std::move(directory)), codec_(codec) {}

void Registry::Restore(runtime::Tenant& tenant) {
  const std::lock_guard lock(mutex_);
  Line& line = LineOf(tenant);
  if (std::exchange(line.is_expelled, false)) Enqueue(line, &Shelf::Restore);
}

void Registry::Expel(const runtime::Tenant& tenant) {
  const std::lock_guard lock(mutex_);
  const auto line = lines_.find(tenant.name());
  if (line == lines_.end() || std::exchange(line->second.is_expelled, true)) return;
  Enqueue(line->second, &Shelf::Clear);
}

void Registry::Settle() const {
  std::unique_lock lock(mutex_);
  std::vector<kernels::Fence> ends;
  ends.reserve(lines_.size());
  for (const auto& [owner, line] : lines_) ends.push_back(line.last);
  lock.unlock();
  for (const kernels::Fence& end : ends) end.Wait().IgnoreError();
}

void Registry::Publish(runtime::Tenant& tenant, Submission submission,
                       const runtime::Done<absl::StatusOr<VersionPtr>>& done) {
  const std::string context = fmt::format("cannot publish {:?}", submission.name);
  // Whoever hears of the end must find the submission's hold on its tensors gone.
  const auto held = std::make_shared<Submission>(std::move(submission));
  const absl::Status queued = Change(tenant, [held, context, done](Shelf& shelf) {
    auto published = shelf.Publish(std::move(*held));
    done(published.ok() ? std::move(published) : graph::WithContext(published.status(), context));
  });
  if (!queued.ok()) done(graph::WithContext(queued, context));
}

void Registry::Delete(runtime::Tenant& tenant, std::string name,
                      const runtime::Done<absl::Status>& done) {
  const absl::Status queued = Change(tenant, [name = std::move(name), done](Shelf& shelf) {
    const absl::StatusOr<bool> deleted = shelf.Delete(name);
    if (deleted.ok()) return done(*deleted ? absl::OkStatus() : NoOwnName(name));
    done(graph::WithContext(deleted.status(), fmt::format("cannot delete {:?}", name)));
  });
  if (!queued.ok()) done(queued);
}

absl::StatusOr<VersionPtr> Registry::Find(const runtime::Tenant& reader, std::string_view owner,
                                          std::string_view name) const {
  if (absl::Status status = CheckName(name); !status.ok()) return status;
  if (owner.empty()) owner = reader.name();
  std::unique_lock lock(mutex_);
  const auto line = lines_.find(owner);
  const Shelf* shelf = line != lines_.end() ? line->second.shelf.get() : nullptr;
  lock.unlock();
  if (VersionPtr version = shelf != nullptr ? shelf->Find(reader, name) : nullptr) {
    if (!version->bundle.ok()) return version->bundle.status();
    return version;
  }
  if (owner == reader.name()) return NoOwnName(name);
  return absl::NotFoundError(fmt::format("{} shares nothing as {:?}", graph::Quote(owner), name));
}

bool Registry::List(const runtime::Tenant& reader, std::string_view after_owner,
                    std::string_view after_name,
                    absl::FunctionRef<bool(const Version&)> visit) const {
  std::unique_lock lock(mutex_);
  for (auto line = lines_.lower_bound(after_owner); line != lines_.end(); ++line) {
    const std::string_view after = line->first == after_owner ? after_name : std::string_view();
    lock.unlock();
    if (!line->second.shelf->List(reader, after, visit)) return false;
    lock.lock();
  }
  return true;
}

absl::Status Registry::Change(runtime::Tenant& tenant, std::function<void(Shelf&)> job) {
  const std::lock_guard lock(mutex_);
  Line& line = LineOf(tenant);
  if (line.is_expelled) return absl::PermissionDeniedError("the tenant has been removed");
  absl::Status room = runtime::CheckLimit(line.waiting + 1, kMaxWaitingChanges,
                                          "changes of a tenant's names at once");
  if (room.ok()) Enqueue(line, std::move(job));
  return room;
}

Registry::Line& Registry::LineOf(runtime::Tenant& tenant) {
  Line& line = lines_[tenant.name()];
  if (line.shelf == nullptr) {
    const StateDirectory* directory = directory_ ? &*directory_ : nullptr;
    line.shelf = std::make_unique<Shelf>(runtime_, tenant, directory, codec_);
    Enqueue(line, &Shelf::Restore);
  }
  return line;
}

void Registry::Enqueue(Line& line, std::function<void(Shelf&)> job) {
  ++line.waiting;
  const kernels::Fence end = kernels::Fence::Pending();
  std::exchange(line.last, end).Then([this, &line, job = std::move(job), end] {
    threads_.Post([&line, job, end] {
      job(*line.shelf);
      --line.waiting;
      end.Signal();
    });
  });
}

}  // namespace tensord::names
