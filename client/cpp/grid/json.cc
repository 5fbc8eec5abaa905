// Values to and from JSON text.
#include "client/cpp/grid/json.h"

#include <array>
#include <cmath>

#include "client/cpp/reject.h"
#include "client/cpp/text.h"
#include "tensord/grid.h"

namespace tensord {
namespace client {
namespace {

using nlohmann::json;

[[noreturn]] void RejectPart(const json& part, std::string_view wanted) {
  Reject(ErrorKind::kValue, "has {} in place of {}", Show(part), wanted);
}

// JSON has one kind of number, so 7.0 is 7.
void ReadPart(const json& part, int& number) {
  const double given = part.is_number() ? part.get<double>() : NAN;
  if (given != std::trunc(given) || given < INT32_MIN || given > INT32_MAX) {
    RejectPart(part, "an integer of 32 bits");
  }
  number = static_cast<int>(given);
}

void ReadFields(const json& part, std::initializer_list<int*> fields, std::string_view wanted) {
  if (!part.is_array() || part.size() != fields.size()) RejectPart(part, wanted);
  for (size_t i = 0; i < fields.size(); ++i) ReadPart(part[i], *fields.begin()[i]);
}

void ReadPart(const json& part, grid::Vec& vec) {
  ReadFields(part, {&vec.row, &vec.column}, "[row, column]");
}

void ReadPart(const json& part, grid::Cell& cell) {
  ReadFields(part, {&cell.row, &cell.column, &cell.color}, "[row, column, colour]");
}

template <typename T>
void ReadPart(const json& part, std::vector<T>& list) {
  if (!part.is_array()) RejectPart(part, "a list");
  list.resize(part.size());
  for (size_t i = 0; i < list.size(); ++i) ReadPart(part[i], list[i]);
}

template <typename T>
T PartAs(const json& part) {
  T value;
  ReadPart(part, value);
  return value;
}

grid::Value GridValueOf(const json& value) {
  if (value.is_null()) return {};
  if (value.is_number()) return PartAs<int>(value);
  if (value.is_array()) return GridOf(value);
  const std::string tag =
      value.is_object() && value.size() == 1 ? Normalize(value.begin().key()) : "";
  if (tag == "vec") return PartAs<grid::Vec>(value.front());
  if (tag == "grid") return GridOf(value.front());
  if (tag == "cells") return PartAs<grid::Cells>(value.front());
  if (tag == "obj") return PartAs<grid::Obj>(value.front());
  if (tag == "objs") return PartAs<grid::Objs>(value.front());
  Reject(ErrorKind::kType,
         "is {}, but must be an integer, null, or an object with one key: vec, grid, cells, obj or "
         "objs",
         Show(value));
}

json ParseGridText(std::string_view text) {
  try {
    return ParseJson(text);
  } catch (const Error& error) {
    Reject(ErrorKind::kValue, "the text {}", error.what());
  }
}

std::string Spell(grid::Failed /*unused*/) { return "null"; }
std::string Spell(int number) { return std::to_string(number); }
std::string Spell(grid::Vec vec) { return fmt::format("[{},{}]", vec.row, vec.column); }
std::string Spell(grid::Cell cell) {
  return fmt::format("[{},{},{}]", cell.row, cell.column, cell.color);
}
std::string Spell(const grid::Value& value) { return grid::ToJson(value); }

template <typename T>
std::string Spell(const std::vector<T>& list) {
  std::string text = "[";
  for (const T& each : list) text.append(text.size() > 1 ? "," : "").append(Spell(each));
  return text + "]";
}

}  // namespace

grid::Grid GridOf(const json& rows) { return PartAs<grid::Grid>(rows); }

}  // namespace client

namespace grid {

std::string_view Name(Kind kind) {
  constexpr std::array kNames = {"failed", "int", "vec", "grid", "cells", "obj", "objs"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string ToJson(const Value& value) {
  std::string text = std::visit([](const auto& each) { return client::Spell(each); }, value);
  if (KindOf(value) <= Kind::kInt) return text;
  return fmt::format(R"({{"{}":{}}})", Name(KindOf(value)), text);
}

std::string Items::ToJson(const WaitOptions& options) const {
  return client::Spell(ToValues(options));
}

Value ParseValue(std::string_view json) {
  const nlohmann::json value = client::ParseGridText(json);
  try {
    return client::GridValueOf(value);
  } catch (const Error& error) {
    client::Reject(error.kind(), "the value {}", error.what());
  }
}

Items FromJson(Session& session, std::string_view json, const ItemsOptions& options) {
  const nlohmann::json list = client::ParseGridText(json);
  if (!list.is_array()) {
    client::Reject(ErrorKind::kType, "a batch is a list of values, but got {}", client::Show(list));
  }
  std::vector<Value> values;
  values.reserve(list.size());
  try {
    for (const nlohmann::json& value : list) values.push_back(client::GridValueOf(value));
  } catch (const Error& error) {
    client::Reject(error.kind(), "item {} {}", values.size(), error.what());
  }
  return FromValues(session, values, options);
}

}  // namespace grid
}  // namespace tensord
