// Questions about work that are answered without doing it.
#pragma once

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/plan/explain.h"
#include "server/runtime/batch.h"

namespace tensord::runtime {

absl::StatusOr<std::vector<ir::TensorType>> InferTypes(
    const Batch::Op& op, const absl::flat_hash_map<Handle, ir::TensorType>& types);

absl::StatusOr<plan::Explanation> ExplainBatch(const Batch& batch, const HandleTable& handles,
                                               std::string_view device);

}  // namespace tensord::runtime
