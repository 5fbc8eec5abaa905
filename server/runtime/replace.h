#pragma once

#include <span>
#include <vector>

#include "server/ops/statement.h"

namespace tensord::runtime {

// Makes the first results of an op that has just been added fall back on its first operands, if it
// fails. Returns for each the node whose failure that is. Rejects results that cannot stand for
// those.
std::vector<graph::NodeId> RestoreOnFailure(const ops::RegisteredOp& op,
                                            std::span<const ops::Operand> operands,
                                            graph::Values& results, size_t count);

}  // namespace tensord::runtime
