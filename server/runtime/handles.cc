#include "server/runtime/handles.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/graph/error.h"
#include "server/runtime/limits.h"

namespace tensord::runtime {
namespace {

using Kind = Scope::Name::Kind;

absl::Status AlreadyLive(Handle handle) {
  return absl::AlreadyExistsError(
      fmt::format("handle {} is live already; release it first, or pick another", handle));
}

// One for which there is no room is kept as that flaw alone.
std::shared_ptr<const ops::Program> ChargedProgram(ops::Program::Text text,
                                                   const std::shared_ptr<Account>& account) {
  const absl::Status room =
      CheckLimit(account->Get(Counter::kProgramBytes) + text.bytes(), kMaxProgramBytesPerSession,
                 "bytes of programs in a session");
  auto charge = room.ok() ? Charge::Take(account, Counter::kProgramBytes, text.bytes()) : room;
  if (!charge.ok()) {
    text = {.malformed = charge.status()};
    charge = Charge(account, Counter::kProgramBytes, text.bytes());
  }
  return MakeCharged<ops::Program>(*std::move(charge), std::move(text));
}

CausePtr NotATensor(Handle handle) {
  return MakeCause(graph::MakeError(
      graph::ErrorKind::kType, fmt::format("handle {} names a program, not a tensor", handle)));
}

// A failure serves as a tensor's and as a program's.
Cell CellFor(const Batch::Lookup& lookup, const std::shared_ptr<Account>& account) {
  const auto claimed =
      lookup.found.ok() ? Claim(**lookup.found, account, Role::kReader) : lookup.found;
  if (const absl::Status& failure = claimed.status(); !failure.ok()) {
    return Cell{{},
                MakeCause(failure),
                std::make_shared<ops::Program>(ops::Program::Text{.malformed = failure})};
  }
  const BundlePtr& bundle = *claimed;
  if (bundle->program == nullptr) return Cell{{}, bundle->tensors[0]};
  return Cell{{},
              NotATensor(lookup.handle),
              {bundle, bundle->program.get()},
              bundle->tensors.empty() ? nullptr : bundle.get()};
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
    for (Batch::Lookup& lookup : std::exchange(batch.lookups, {})) {
      if (status = DefineLookup(lookup); !status.ok())
        return graph::WithContext(status, "a lookup");
    }
    for (Batch::Program& program : batch.programs) {
      if (status = DefineProgram(program); !status.ok())
        return graph::WithContext(status, "a program");
    }
    for (Batch::Input& input : batch.inputs) {
      if (status = Define(input.handle); !status.ok())
        return graph::WithContext(status, "an input");
    }
    for (int op = 0; op < std::ssize(batch.ops); ++op) {
      if (status = RenameOp(batch.ops[op]); !status.ok()) return Blame(batch, op, status)->status;
    }
    scope_.named_by_ops = scope_.names.size();
    for (Batch::Output& output : batch.outputs) Use(output.handle);
    if (status = Release(batch.release); !status.ok()) return status;
    return std::move(scope_);
  }

 private:
  absl::Status DefineLookup(Batch::Lookup& lookup) {
    Cell cell = CellFor(lookup, table_.account_);
    absl::Status status = Define(lookup.handle);
    if (status.ok()) scope_.names.back().cell = std::make_shared<Cell>(std::move(cell));
    return status;
  }

  absl::Status DefineProgram(Batch::Program& program) {
    for (Batch::Op& op : program.text.statements) {
      op.malformed.Update(CheckSize(op));
      if (FindPrograms(op) != nullptr) op.malformed.Update(OnlyForCalls());
    }
    CausePtr misuse = NotATensor(program.handle);
    if (absl::Status status = Define(program.handle); !status.ok()) return status;
    scope_.names.back().cell = std::make_shared<Cell>(
        Cell{{}, std::move(misuse), ChargedProgram(std::move(program.text), table_.account_)});
    return absl::OkStatus();
  }

  // Gives the cell of one that has bound tensors, if it names any.
  const Cell* FindPrograms(Batch::Op& op) {
    const Cell* closure = nullptr;
    for (auto& [name, attribute] : op.attributes) {
      auto* named = std::get_if<ops::NamedProgram>(&attribute);
      if (named == nullptr) continue;
      scope_.uses_programs = true;
      if (const Cell* cell = CellOf(named->handle)) {
        named->program = cell->program;
        if (cell->bound != nullptr) closure = cell;
      }
      if (named->program != nullptr) continue;
      op.malformed.Update(absl::NotFoundError(
          fmt::format("handle {} names no program: it was released, or none was defined under it",
                      named->handle)));
    }
    return closure;
  }

  static absl::Status OnlyForCalls() {
    return graph::MakeError(graph::ErrorKind::kType,
                            "a published program with bound tensors serves only a call in a batch");
  }

  // Adds the tensors to the op's operands, as imports that no handle names.
  absl::Status Bind(Batch::Op& op, const Cell& closure) {
    const auto& [tensors, device, program, bytes] = *closure.bound;
    const size_t unbound = program->text().parameters.size() - tensors.size();
    if (op.name != "call") op.malformed.Update(OnlyForCalls());
    if (op.operands.size() != unbound) {
      op.malformed.Update(graph::MakeError(
          graph::ErrorKind::kType, fmt::format("{} takes {} arguments, but got {}",
                                               program->title(), unbound, op.operands.size())));
    }
    if (!op.malformed.ok()) return absl::OkStatus();
    if (op.device.empty() && device != "auto") op.device = device;
    const auto [first, is_new] = first_bound_.emplace(closure.bound, scope_.names.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      op.operands.emplace_back(Handle{first->second + i});
      if (!is_new) continue;
      scope_.names.push_back({0, Kind::kImported, std::make_shared<Cell>(Cell{{}, tensors[i]})});
    }
    return CheckLimit(bound_operands_ += tensors.size(), kMaxBoundOperandsPerBatch,
                      "bound operands in a batch");
  }

  const Cell* CellOf(Handle handle) const {
    if (const auto known = numbers_.find(handle); known != numbers_.end()) {
      return scope_.names[known->second].cell.get();
    }
    const auto live = table_.cells_.find(handle);
    return live != table_.cells_.end() ? live->second.get() : nullptr;
  }

  static absl::Status CheckSize(const Batch::Op& op) {
    absl::Status status = CheckLimit(op.operands.size(), kMaxOperandsPerOp, "operands");
    status.Update(CheckLimit(op.results.size(), ops::kMaxResults, "results"));
    return status;
  }

  absl::Status RenameOp(Batch::Op& op) {
    absl::Status status = CheckSize(op);
    if (!status.ok()) return status;
    const Cell* closure = FindPrograms(op);
    for (auto& operand : op.operands) {
      if (auto* handle = std::get_if<Handle>(&operand)) Use(*handle);
    }
    if (closure != nullptr) status = Bind(op, *closure);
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
    return table_.CheckGrowth(static_cast<int64_t>(kept_) - std::ssize(handles));
  }

  const HandleTable& table_;
  absl::flat_hash_map<Handle, size_t> numbers_;
  size_t kept_ = 0;
  absl::flat_hash_map<const Bundle*, size_t> first_bound_;
  size_t bound_operands_ = 0;
  Scope scope_;
};

absl::StatusOr<Scope> HandleTable::Rename(Batch& batch) const { return Renamer(*this).Run(batch); }

void HandleTable::Commit(const Batch& batch, Scope& scope, const kernels::Fence& filled) {
  for (const Handle handle : batch.release) cells_.erase(handle);
  for (Scope::Name& name : scope.names) {
    if (name.kind != Kind::kKept) continue;
    if (name.cell == nullptr) name.cell = std::make_shared<Cell>(Cell{filled});
    cells_.emplace(name.handle, name.cell);
  }
}

absl::StatusOr<std::shared_ptr<Cell>> HandleTable::Add(Handle handle) {
  absl::Status status = CheckNew(handle);
  status.Update(CheckGrowth(1));
  if (!status.ok()) return status;
  return cells_[handle] = std::make_shared<Cell>(Cell{kernels::Fence::Pending()});
}

void HandleTable::Remove(Handle handle, const Cell& cell) {
  const auto found = cells_.find(handle);
  if (found != cells_.end() && found->second.get() == &cell) cells_.erase(found);
}

std::shared_ptr<Buffer> HandleTable::BufferOf(Handle handle) const {
  const auto found = cells_.find(handle);
  if (found == cells_.end() || !found->second->filled.passed()) return nullptr;
  const auto* tensor = std::get_if<Tensor>(&found->second->entry);
  return tensor != nullptr ? tensor->storage.buffer : nullptr;
}

std::shared_ptr<const ops::Program> HandleTable::ProgramOf(Handle handle) const {
  const auto found = cells_.find(handle);
  return found != cells_.end() ? found->second->program : nullptr;
}

absl::Status HandleTable::CheckGrowth(int64_t handles) const {
  absl::Status room =
      CheckLimit(size() + handles, kMaxHandlesPerSession, "live handles in a session");
  room.Update(account_->quota()->CheckRoom(Counter::kLiveHandles, handles * Quota::kHandleBytes));
  return room;
}

absl::Status HandleTable::CheckNew(Handle handle) const {
  if (handle == 0) return absl::InvalidArgumentError("0 is not a handle; pick any other number");
  return cells_.contains(handle) ? AlreadyLive(handle) : absl::OkStatus();
}

}  // namespace tensord::runtime
