#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace tensord::ir {

// Packs integers and enums into a short string, for a cache to compare whole.
class KeyWriter {
 public:
  template <typename... Numbers>
  void Add(Numbers... numbers) {
    (AddVarint(static_cast<uint64_t>(numbers)), ...);
  }

  template <typename List>
  void AddList(const List& list) {
    Add(list.size());
    for (const auto number : list) Add(number);
  }

  std::string Finish() && { return std::move(key_); }

 private:
  void AddVarint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) key_.push_back(static_cast<char>(number | 0x80));
    key_.push_back(static_cast<char>(number));
  }

  std::string key_;
};

}  // namespace tensord::ir
