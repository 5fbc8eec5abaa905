// From the wire to the runtime. Nothing here trusts its input: a part that makes no sense is marked
// malformed, so that it fails alone.
#pragma once

#include "absl/status/statusor.h"
#include "server/runtime/batch.h"
#include "tensord/v1/batch.pb.h"

namespace tensord::rpc {

absl::StatusOr<ir::TensorType> Decode(const v1::TensorType& type);
runtime::Batch::Op Decode(const v1::Op& op);

enum class Elements : uint8_t { kRequired, kIgnored };
// All but its lookups. Fails only if the batch is too large to look at.
absl::StatusOr<runtime::Batch> Decode(const v1::Batch& batch, Elements elements);

}  // namespace tensord::rpc
