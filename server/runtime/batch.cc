#include "server/runtime/batch.h"

#include "server/graph/error.h"

namespace tensord::runtime {

CausePtr Blame(const Batch& batch, int op, const absl::Status& status) {
  return MakeCause(ops::Blame(batch.ops[op], op, status), batch.sequence, op);
}

CausePtr BlameInput(const Batch& batch, Handle handle, const absl::Status& status) {
  return MakeCause(graph::WithContext(status, fmt::format("handle {}", handle)), batch.sequence);
}

}  // namespace tensord::runtime
