// A session's handles. A batch takes effect on them as it arrives: it gets hold of the cells that
// it reads, and puts in cells that it will fill. From then on it depends on nothing but those, so
// batches may run in any order that their data allows, and a release never waits for a reader.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/runtime/batch.h"
#include "server/runtime/strand.h"

namespace tensord::runtime {

// What a handle names, once `filled` has passed.
struct Cell {
  kernels::Fence filled;
  Entry entry;
  // If it names one, its entry is the error of taking it for a tensor.
  std::shared_ptr<const ops::Program> program;
  // The tensors that come with a published program, if any do. They last as long as `program`.
  const Bundle* bound = nullptr;
};

// The handles of one batch, numbered in the order in which it first names them.
struct Scope {
  struct Name {
    enum class Kind : uint8_t { kUnknown, kImported, kKept, kTemporary };

    Handle handle;
    Kind kind;
    // Of one that is imported, or kept and committed, or passed between segments.
    std::shared_ptr<Cell> cell;
  };

  // For the imported cells.
  Pause AwaitImports();
  // Those that are not kept, once the batch has taken what they hold.
  void DropCells();

  std::vector<Name> names;
  // Those after so many are only read back or described.
  size_t named_by_ops = 0;
  // It releases something that it reads, and so may want to overwrite that.
  bool consumes = false;
  bool uses_programs = false;
  size_t first_awaited = 0;
};

// Not thread-safe.
class HandleTable {
 public:
  // Programs are charged to `account` for as long as they last.
  explicit HandleTable(std::shared_ptr<Account> account) : account_(std::move(account)) {}

  // Replaces the handles in the batch's inputs, ops and outputs by their numbers in the scope,
  // takes its lookups and programs, and looks up those that it names. Changes nothing here, and
  // fails if the batch must be refused whole.
  absl::StatusOr<Scope> Rename(Batch& batch) const;
  // Applies that batch's releases, and adds its kept handles, to be filled by the time of `filled`.
  void Commit(const Batch& batch, Scope& scope, const kernels::Fence& filled);

  // Adds one handle, which the caller will fill.
  absl::StatusOr<std::shared_ptr<Cell>> Add(Handle handle);
  // Unless the handle has come to name something else.
  void Remove(Handle handle, const Cell& cell);

  // Null unless the handle names a tensor that is complete.
  std::shared_ptr<Buffer> BufferOf(Handle handle) const;
  // Null unless it names one.
  std::shared_ptr<const ops::Program> ProgramOf(Handle handle) const;
  int64_t size() const { return std::ssize(cells_); }

 private:
  class Renamer;

  absl::Status CheckNew(Handle handle) const;
  absl::Status CheckGrowth(int64_t handles) const;

  std::shared_ptr<Account> account_;
  absl::flat_hash_map<Handle, std::shared_ptr<Cell>> cells_;
};

}  // namespace tensord::runtime
