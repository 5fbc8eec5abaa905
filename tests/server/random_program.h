#pragma once

#include <cstdint>
#include <vector>

#include "server/runtime/batch.h"

namespace tensord::test {

// A few batches of well-formed ops from the whole registry, which keep, fetch and release their
// results at random. Some indices are out of range. The last batch reads and releases everything.
std::vector<runtime::Batch> RandomProgram(uint64_t seed);

}  // namespace tensord::test
