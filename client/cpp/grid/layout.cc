#include "client/cpp/grid/layout.h"

#include <algorithm>
#include <cstring>

#include "client/cpp/reject.h"

namespace tensord::client {
namespace {

using grid::Cell;
using grid::Kind;

constexpr int64_t kHeaderWords = 4;
constexpr int64_t kRoomStep = 128;
constexpr int8_t kNoCell = -1;

struct ItemHeader {
  int64_t area() const { return int64_t{height} * width; }

  uint32_t kind : 8;
  uint32_t members : 24;
  uint16_t height;
  uint16_t width;
  // A box's top left, or a vec, or in both places an int.
  int32_t row;
  int32_t column;
};

// What a row holds, before its zeros.
struct PackedItem {
  ItemHeader header = {};
  std::vector<int8_t> colors = {};
  std::vector<uint16_t> labels = {};
};

int64_t WordsPerRoomStep(Kind kind) { return (kind == Kind::kObjs ? 3 : 1) * kRoomStep / 4; }
int64_t FixedWords(Kind kind) { return kHeaderWords * static_cast<int>(kind); }
int64_t LabelOffset(int64_t area) { return (area + 3) / 4 * 4; }

void CheckColor(int color, int64_t row, int64_t column) {
  if (color >= 0 && color <= 9) return;
  Reject(ErrorKind::kValue, "has the colour {} at ({}, {}); colours are from 0 to 9", color, row,
         column);
}

void CheckSides(int64_t height, int64_t width) {
  if (std::max(height, width) <= kMaxGridSide) return;
  Reject(ErrorKind::kValue, "is {} by {}; the limit for a side is {}", height, width, kMaxGridSide);
}

ItemHeader BoxAround(std::span<const grid::Obj> members) {
  grid::Vec first = {INT16_MAX, INT16_MAX};
  grid::Vec last = {INT16_MIN, INT16_MIN};
  for (const grid::Obj& member : members) {
    for (const auto [row, column, color] : member) {
      if (!std::in_range<int16_t>(row) || !std::in_range<int16_t>(column)) {
        Reject(ErrorKind::kValue, "has a cell at ({}, {}); coordinates must fit in 16 signed bits",
               row, column);
      }
      CheckColor(color, row, column);
      first = {std::min(first.row, row), std::min(first.column, column)};
      last = {std::max(last.row, row), std::max(last.column, column)};
    }
  }
  if (last.row < first.row) return {};
  const int height = last.row - first.row + 1;
  const int width = last.column - first.column + 1;
  CheckSides(height, width);
  return {0,         0,           static_cast<uint16_t>(height), static_cast<uint16_t>(width),
          first.row, first.column};
}

// A patch is packed as a set with one member.
PackedItem PackMembers(std::span<const grid::Obj> members) {
  const ItemHeader box = BoxAround(members);
  PackedItem item = {box, std::vector(box.area(), kNoCell), std::vector<uint16_t>(box.area())};
  std::vector<size_t> owners(box.area());
  for (size_t member = 0; member < members.size(); ++member) {
    for (const auto [row, column, color] : members[member]) {
      const int cell = (row - box.row) * box.width + column - box.column;
      if (item.colors[cell] != kNoCell && (owners[cell] != member || item.colors[cell] != color)) {
        Reject(ErrorKind::kValue, "has two {} at ({}, {})",
               owners[cell] != member ? "members" : "colours", row, column);
      }
      item.colors[cell] = static_cast<int8_t>(color);
      owners[cell] = member;
    }
  }
  // Members are numbered in the order of their first cells.
  std::vector<std::optional<uint16_t>> numbers(members.size());
  uint32_t count = 0;
  for (int cell = 0; cell < box.area(); ++cell) {
    if (item.colors[cell] == kNoCell) continue;
    std::optional<uint16_t>& number = numbers[owners[cell]];
    if (!number) number = count++;
    item.labels[cell] = *number;
  }
  item.header.members = count;
  return item;
}

PackedItem PackItem(grid::Failed /*unused*/) { return {}; }
PackedItem PackItem(int number) { return {{.row = number, .column = number}}; }
PackedItem PackItem(grid::Vec vec) { return {{.row = vec.row, .column = vec.column}}; }

PackedItem PackItem(const grid::Grid& rows) {
  CheckGrid(rows);
  PackedItem item = {{.height = static_cast<uint16_t>(rows.size()),
                      .width = static_cast<uint16_t>(rows[0].size())}};
  item.colors.reserve(item.header.area());
  for (const auto& row : rows) item.colors.insert(item.colors.end(), row.begin(), row.end());
  return item;
}

PackedItem PackItem(const grid::Obj& obj) {
  PackedItem item = PackMembers({&obj, 1});
  item.header.members = 0;
  item.labels = {};
  return item;
}

PackedItem PackItem(const grid::Cells& cells) {
  grid::Obj obj;
  obj.reserve(cells.size());
  for (const auto [row, column] : cells) obj.push_back({row, column, 0});
  return PackItem(obj);
}

PackedItem PackItem(const grid::Objs& members) {
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i].empty()) Reject(ErrorKind::kValue, "has no cells in its member {}", i);
  }
  return PackMembers(members);
}

PackedItem PackValue(const grid::Value& value) {
  PackedItem item = std::visit([](const auto& each) { return PackItem(each); }, value);
  item.header.kind = value.index();
  return item;
}

grid::Value DecodeRow(const std::byte* row, Kind kind, int64_t room) {
  ItemHeader header;
  std::memcpy(&header, row, sizeof header);
  if (header.kind != static_cast<uint32_t>(kind)) return {};
  if (kind == Kind::kInt) return header.row;
  if (kind == Kind::kVec) return grid::Vec{header.row, header.column};
  if (header.area() > room || header.members > header.area() ||
      !std::in_range<int16_t>(header.row) || !std::in_range<int16_t>(header.column)) {
    return {};
  }

  const auto* colors = reinterpret_cast<const int8_t*>(row + sizeof header);
  if (kind == Kind::kGrid) {
    if (header.area() == 0) return {};
    grid::Grid rows(header.height);
    for (auto& each : rows) each.assign(colors, colors + header.width), colors += header.width;
    return rows;
  }

  grid::Objs members(kind == Kind::kObjs ? header.members : 1);
  for (int cell = 0; cell < header.area(); ++cell) {
    if (colors[cell] < 0) continue;
    uint16_t label = 0;
    if (kind == Kind::kObjs) {
      std::memcpy(&label, colors + LabelOffset(header.area()) + cell * sizeof label, sizeof label);
    }
    if (label >= members.size()) return {};
    members[label].push_back(
        {header.row + cell / header.width, header.column + cell % header.width, colors[cell]});
  }
  if (kind == Kind::kObjs) return members;
  if (kind == Kind::kObj) return std::move(members[0]);
  grid::Cells cells;
  cells.reserve(members[0].size());
  for (const Cell& cell : members[0]) cells.push_back({cell.row, cell.column});
  return cells;
}

}  // namespace

int64_t RowWords(Kind kind, int64_t cells) {
  if (kind < Kind::kGrid) return FixedWords(kind);
  return FixedWords(kind) + (cells + kRoomStep - 1) / kRoomStep * WordsPerRoomStep(kind);
}

int64_t RoomOfRow(Kind kind, int64_t words) { return words / WordsPerRoomStep(kind) * kRoomStep; }

void CheckGrid(const grid::Grid& rows) {
  for (size_t y = 0; y < rows.size(); ++y) {
    if (rows[y].size() != rows[0].size()) {
      Reject(ErrorKind::kValue, "is ragged: row {} has {} cells, but row 0 has {}", y,
             rows[y].size(), rows[0].size());
    }
    for (size_t x = 0; x < rows[y].size(); ++x) CheckColor(rows[y][x], y, x);
  }
  if (rows.empty() || rows[0].empty()) Reject(ErrorKind::kValue, "is an empty grid");
  CheckSides(std::ssize(rows), std::ssize(rows[0]));
}

void CheckValue(const grid::Value& value) { PackValue(value); }

Kind CommonKind(std::span<const grid::Value> values, std::optional<Kind> stated) {
  Kind kind = stated.value_or(Kind::kFailed);
  for (size_t i = 0; i < values.size(); ++i) {
    const Kind own = grid::KindOf(values[i]);
    if (kind == Kind::kFailed) kind = own;
    if (own == kind || own == Kind::kFailed) continue;
    Reject(ErrorKind::kType, "item {} is of the kind {}, in a batch of {}", i, Name(own),
           Name(kind));
  }
  if (kind == Kind::kFailed) {
    Reject(ErrorKind::kType, "no item tells the batch's kind, so give the option `kind`");
  }
  return kind;
}

Array EncodeRows(std::span<const grid::Value> values, Kind kind) {
  std::vector<PackedItem> items;
  items.reserve(values.size());
  int64_t area = 0;
  for (const grid::Value& value : values) {
    try {
      area = std::max(area, items.emplace_back(PackValue(value)).header.area());
    } catch (const Error& error) {
      Reject(error.kind(), "item {} {}", items.size(), error.what());
    }
  }
  const int64_t words = RowWords(kind, area);
  Array rows({DType::kInt32, {std::ssize(items), words}});
  std::ranges::fill(rows.bytes(), std::byte{0});
  std::byte* row = rows.bytes().data();
  for (const auto& [header, colors, labels] : items) {
    std::memcpy(row, &header, sizeof header);
    std::byte* const cells = row + sizeof header;
    std::ranges::copy(std::as_bytes(std::span(colors)), cells);
    std::ranges::copy(std::as_bytes(std::span(labels)), cells + LabelOffset(header.area()));
    row += words * sizeof(int32_t);
  }
  return rows;
}

void CheckRows(const TensorType& type, Kind kind) {
  const auto is_row = [&](int64_t words) {
    return words == kUnknownSide || words % WordsPerRoomStep(kind) == FixedWords(kind);
  };
  if (kind == Kind::kFailed || type.dtype != DType::kInt32 || type.shape.size() != 2 ||
      !is_row(type.shape[1])) {
    Reject(ErrorKind::kType, "{} is no batch of {}; FromTensor makes one from ordinary numbers",
           ToString(type), Name(kind));
  }
}

std::vector<grid::Value> DecodeRows(const Array& rows, Kind kind) {
  if (rows.size() == 0) return {};
  CheckRows(rows.type(), kind);
  const int64_t words = rows.shape()[1];
  const int64_t room = RoomOfRow(kind, words);
  std::vector<grid::Value> values;
  values.reserve(rows.shape()[0]);
  for (int64_t i = 0; i < rows.shape()[0]; ++i) {
    values.push_back(DecodeRow(rows.bytes().data() + i * words * sizeof(int32_t), kind, room));
  }
  return values;
}

}  // namespace tensord::client
