// How plain values lie in the rows of a batch, as docs/grid.md describes it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tensord/array.h"
#include "tensord/grid/values.h"

namespace tensord::client {

inline constexpr int kMaxGridSide = 256;

// The length of a row with room for at least so many cells, and the room that a row has.
int64_t RowWords(grid::Kind kind, int64_t cells);
int64_t RoomOfRow(grid::Kind kind, int64_t words);

// The errors of these two leave it to the caller to name the value, as in "has no cells".
void CheckGrid(const grid::Grid& rows);
void CheckValue(const grid::Value& value);

// The kind that is stated, or else that of the first value that has not failed.
grid::Kind CommonKind(std::span<const grid::Value> values, std::optional<grid::Kind> stated);
// An error names the item.
Array EncodeRows(std::span<const grid::Value> values, grid::Kind kind);

// Throws unless a batch of this kind may have this type.
void CheckRows(const TensorType& type, grid::Kind kind);
// Takes any bytes. A row that makes no sense has failed.
std::vector<grid::Value> DecodeRows(const Array& rows, grid::Kind kind);

}  // namespace tensord::client
