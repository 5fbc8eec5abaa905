// The inner loops of a circuit, on grids that are packed as kernels/ir/circuit.h says.
#pragma once

#include <cstdint>

#include "kernels/ir/cells.h"

namespace tensord::kernels::cpu {

// The loops below take multiples of so many words, and their outputs are aligned to a cache line.
inline constexpr int64_t kWordBlock = 32;

// A LookupTable, bit by bit. `out` may equal an input.
using TableLoop = void (*)(uint32_t* out, const uint32_t* a, const uint32_t* b, const uint32_t* c,
                           int64_t count);
TableLoop FindTableLoop(uint8_t answers);

// Gives each cell's neighbours in its row. `starts` has every bit set in the first word of a row,
// and none in the others. It reads, but does not use, up to a row before and after `words`.
void FindNeighbours(uint32_t* west, uint32_t* east, const uint32_t* words, const uint32_t* starts,
                    int64_t count, const ir::Cells& cells);

// These take any number of cells, at any address.
void PackRow(uint32_t* words, const uint8_t* booleans, int64_t width);
void UnpackRow(uint8_t* booleans, const uint32_t* words, int64_t width);
// Sets the cells of a row that take their new state. `counter` is that of its first.
void DrawRow(uint32_t* words, uint64_t key, uint64_t counter, const ir::Cells& cells);

}  // namespace tensord::kernels::cpu
