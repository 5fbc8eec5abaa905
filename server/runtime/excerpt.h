#pragma once

#include <cstdint>
#include <span>

#include "server/plan/plan.h"
#include "server/runtime/residency.h"

namespace tensord::runtime {

// Narrows the need for a buffer to the range that the step reads, if that is known and at most half
// of it. The tensor lies from the element `start` on, and `offsets` are those of the plan's run.
void Narrow(Need& need, const plan::Step& step, plan::BufferId buffer, int64_t start,
            std::span<const int64_t> offsets, int64_t element_bytes);

}  // namespace tensord::runtime
