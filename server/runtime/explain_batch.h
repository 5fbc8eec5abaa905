// A batch's plan as text, without running it.
#pragma once

#include "server/plan/explain.h"
#include "server/runtime/lowering.h"

namespace tensord::runtime {

// Takes what Lower does.
plan::Explanation ExplainBatch(const Batch& batch, const Scope& scope, const Setting& setting);

}  // namespace tensord::runtime
