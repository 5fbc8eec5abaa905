// An op's result types, without running it.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/runtime/batch.h"

namespace tensord::runtime {

absl::StatusOr<std::vector<ir::TensorType>> InferTypes(
    const Batch::Op& op, const absl::flat_hash_map<Handle, ir::TensorType>& types);

}  // namespace tensord::runtime
