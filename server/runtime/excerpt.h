// A step that touches a small part of a spilled buffer moves that part alone. Otherwise a loop over
// the rows of tensors that do not fit together would move all of them in every iteration.
#pragma once

#include <cstdint>

#include "server/plan/plan.h"
#include "server/runtime/bindings.h"

namespace tensord::runtime {

struct Extent {
  int64_t first_byte;
  int64_t bytes;
};

// Covers what the step touches of a buffer that it reads, and perhaps `overwrites`. It is all of
// the buffer where that depends on data.
Extent ExtentOf(const plan::Plan& plan, const plan::Step& step, plan::BufferId buffer,
                const Bindings& bindings, bool overwrites);

// Whether so many of its bytes are worth a load of their own into that pool.
bool IsSmallPart(int64_t bytes, const Buffer& buffer, const BufferPool& pool);

// Decides between such a part and the whole, which may serve later steps too, and books the choice.
bool ChooseExcerpt(int64_t bytes, Buffer& buffer, const BufferPool& pool);

}  // namespace tensord::runtime
