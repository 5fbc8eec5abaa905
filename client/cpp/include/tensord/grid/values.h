// The values of grid programs, as plain data in this process.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tensord::grid {

// A position, an offset, or a height and a width.
struct Vec {
  bool operator==(const Vec&) const = default;

  int row;
  int column;
};

struct Cell {
  bool operator==(const Cell&) const = default;

  int row;
  int column;
  int color;
};

using Failed = std::monostate;
// Rows of colours from 0 to 9. Each side is from 1 to 256.
using Grid = std::vector<std::vector<int>>;
// These three are sets. They may be given in any order, and come back in reading order.
using Cells = std::vector<Vec>;
using Obj = std::vector<Cell>;
using Objs = std::vector<Obj>;

using Value = std::variant<Failed, int, Vec, Grid, Cells, Obj, Objs>;
// In the same order.
enum class Kind : uint8_t { kFailed, kInt, kVec, kGrid, kCells, kObj, kObjs };

inline Kind KindOf(const Value& value) { return static_cast<Kind>(value.index()); }
// Such as "objs".
std::string_view Name(Kind kind);

// Such as 3, {"vec":[0,1]} and {"grid":[[1,2]]}; null has failed. Bare rows are read as a grid.
std::string ToJson(const Value& value);
Value ParseValue(std::string_view json);

}  // namespace tensord::grid
