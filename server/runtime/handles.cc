#include "server/runtime/handles.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/graph/error.h"
#include "server/runtime/limits.h"
#include "server/runtime/lowering.h"

namespace tensord::runtime {
namespace {

using Kind = Scope::Name::Kind;

absl::Status AlreadyLive(Handle handle) {
  return absl::AlreadyExistsError(
      fmt::format("handle {} is live already; release it first, or pick another", handle));
}

absl::Status CheckHandleCount(size_t count) {
  return CheckLimit(count, kMaxHandlesPerSession, "live handles in a session");
}

}  // namespace

Pause Scope::AwaitImports() {
  for (; first_awaited < names.size(); ++first_awaited) {
    const Name& name = names[first_awaited];
    if (name.kind == Kind::kImported && !name.cell->filled.passed()) return name.cell->filled;
  }
  return std::nullopt;
}

void Scope::DropCells() {
  for (Name& name : names) {
    if (name.kind != Kind::kKept) name.cell.reset();
  }
}

class HandleTable::Renamer {
 public:
  explicit Renamer(const HandleTable& table) : table_(table) {}

  absl::StatusOr<Scope> Run(Batch& batch) && {
    absl::Status status;
    numbers_.reserve(batch.inputs.size() + batch.ops.size());
    scope_.names.reserve(batch.inputs.size() + batch.ops.size() + 2);
    for (Batch::Input& input : batch.inputs) {
      if (status = Define(input.handle); !status.ok())
        return graph::WithContext(status, "an input");
    }
    for (int op = 0; op < std::ssize(batch.ops); ++op) {
      if (status = RenameOp(batch.ops[op]); !status.ok()) return Blame(batch, op, status)->status;
    }
    for (Batch::Output& output : batch.outputs) Use(output.handle);
    if (status = Release(batch.release); !status.ok()) return status;
    return std::move(scope_);
  }

 private:
  absl::Status RenameOp(Batch::Op& op) {
    absl::Status status = CheckLimit(op.operands.size(), kMaxOperandsPerOp, "operands");
    status.Update(CheckLimit(op.results.size(), ops::kMaxResults, "results"));
    if (!status.ok()) return status;
    for (auto& operand : op.operands) {
      if (auto* handle = std::get_if<Handle>(&operand)) Use(*handle);
    }
    for (Handle& result : op.results) status.Update(Define(result));
    return status;
  }

  void Use(Handle& handle) {
    if (const auto known = numbers_.find(handle); known != numbers_.end()) {
      handle = known->second;
    } else if (const auto live = table_.cells_.find(handle); live != table_.cells_.end()) {
      numbers_.emplace(handle, scope_.names.size());
      Number(handle, Kind::kImported, live->second);
    } else {
      Number(handle, Kind::kUnknown);
    }
  }

  absl::Status Define(Handle& handle) {
    if (absl::Status status = table_.CheckNew(handle); !status.ok()) return status;
    if (!numbers_.emplace(handle, scope_.names.size()).second) return AlreadyLive(handle);
    ++kept_;
    Number(handle, Kind::kKept);
    return absl::OkStatus();
  }

  void Number(Handle& handle, Kind kind, std::shared_ptr<Cell> cell = nullptr) {
    scope_.names.push_back({handle, kind, std::move(cell)});
    handle = scope_.names.size() - 1;
  }

  // Leaves only the handles that the table will lose.
  absl::Status Release(std::vector<Handle>& handles) {
    absl::flat_hash_set<Handle> leaving;
    std::erase_if(handles, [&](Handle handle) {
      const auto known = numbers_.find(handle);
      if (known == numbers_.end() || scope_.names[known->second].kind != Kind::kKept) {
        scope_.consumes = scope_.consumes || known != numbers_.end();
        return !table_.cells_.contains(handle) || !leaving.insert(handle).second;
      }
      scope_.names[known->second].kind = Kind::kTemporary;
      --kept_;
      return true;
    });
    return CheckHandleCount(table_.cells_.size() - handles.size() + kept_);
  }

  const HandleTable& table_;
  absl::flat_hash_map<Handle, size_t> numbers_;
  size_t kept_ = 0;
  Scope scope_;
};

absl::StatusOr<Scope> HandleTable::Rename(Batch& batch) const { return Renamer(*this).Run(batch); }

void HandleTable::Commit(const Batch& batch, Scope& scope, const kernels::Fence& filled) {
  for (const Handle handle : batch.release) cells_.erase(handle);
  for (Scope::Name& name : scope.names) {
    if (name.kind != Kind::kKept) continue;
    name.cell = std::make_shared<Cell>(Cell{filled});
    cells_.emplace(name.handle, name.cell);
  }
}

absl::StatusOr<std::shared_ptr<Cell>> HandleTable::Add(Handle handle) {
  absl::Status status = CheckNew(handle);
  status.Update(CheckHandleCount(cells_.size() + 1));
  if (!status.ok()) return status;
  return cells_[handle] = std::make_shared<Cell>(Cell{kernels::Fence::Pending()});
}

void HandleTable::Remove(Handle handle, const Cell& cell) {
  const auto found = cells_.find(handle);
  if (found != cells_.end() && found->second.get() == &cell) cells_.erase(found);
}

absl::Status HandleTable::CheckNew(Handle handle) const {
  if (handle == 0) return absl::InvalidArgumentError("0 is not a handle; pick any other number");
  return cells_.contains(handle) ? AlreadyLive(handle) : absl::OkStatus();
}

}  // namespace tensord::runtime
