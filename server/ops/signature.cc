#include "server/ops/signature.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "kernels/ir/check.h"

namespace tensord::ops {
namespace {

constexpr auto kOperandTypes = std::to_array<std::string_view>(
    {"any", "numeric", "ordered", "real", "inexact", "floating", "integer", "bits", "assigned",
     "mask", "index", "position", "own"});
constexpr auto kAttributeTypes = std::to_array<std::string_view>(
    {"bool", "int", "float", "scalar", "ints", "dtype", "choice", "program", "text"});

template <typename Enum, size_t N>
std::optional<Enum> Lookup(const std::array<std::string_view, N>& names, std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

std::optional<Attribute> ParseDefault(const std::string& text) {
  if (text == "none") return std::nullopt;
  if (text == "true" || text == "false") return graph::Literal(text == "true");
  if (int64_t number = 0; absl::SimpleAtoi(text, &number)) return graph::Literal(number);
  if (double number = 0; absl::SimpleAtod(text, &number)) return graph::Literal(number);
  const auto* info = std::ranges::find(ir::kDTypes, text, &ir::DTypeInfo::name);
  TENSORD_CHECK(info != ir::kDTypes.end());
  return info->dtype;
}

std::vector<std::string> Split(const std::string& text, const char* separators) {
  return absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipEmpty());
}

}  // namespace

std::string_view Name(AttributeType type) { return kAttributeTypes[static_cast<size_t>(type)]; }

Signature Signature::Parse(std::string_view text) {
  const std::vector<std::string> parts = Split(std::string(text), "(,)");
  Signature signature = {.name = parts[0]};
  for (size_t i = 1; i < parts.size(); ++i) {
    const std::vector<std::string> words = Split(parts[i], " :=");
    TENSORD_CHECK(words.size() >= 2);
    const bool required = words.size() == 2;
    const bool variadic = words[0].starts_with('*');
    const std::string name = words[0].substr(variadic ? 1 : 0);
    if (name == "->") {
      signature.gives = Split(words[1], "[|]");
    } else if (words[1].starts_with('[')) {
      signature.operands.push_back(
          {name, OperandType::kItems, variadic, !required, Split(words[1], "[|]")});
    } else if (const auto type = Lookup<OperandType>(kOperandTypes, words[1])) {
      signature.operands.push_back({name, *type, variadic, !required});
    } else if (const auto type = Lookup<AttributeType>(kAttributeTypes, words[1])) {
      signature.attributes.push_back(
          {words[0], *type, required, required ? std::nullopt : ParseDefault(words[2])});
    } else {
      AttributeSpec choice = {words[0], AttributeType::kChoice, required, {}, Split(words[1], "|")};
      TENSORD_CHECK(choice.choices.size() > 1);
      if (!required) choice.fallback = words[2];
      signature.attributes.push_back(std::move(choice));
    }
  }
  return signature;
}

bool Signature::is_update() const {
  return std::ranges::count(operands, OperandType::kAssigned, &OperandSpec::type) > 0;
}

bool Signature::takes_items() const {
  return std::ranges::count(operands, OperandType::kItems, &OperandSpec::type) > 0;
}

bool Signature::takes_text() const {
  return std::ranges::count(attributes, AttributeType::kText, &AttributeSpec::type) > 0;
}

bool Signature::runs_programs() const {
  return std::ranges::count(attributes, AttributeType::kProgram, &AttributeSpec::type) > 0;
}

}  // namespace tensord::ops
