#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/crew.h"
#include "kernels/cpu/loops/loops.h"

namespace tensord::kernels::cpu {

// Sorts uint32 or uint64 keys in place, or on their way from `from`, which is otherwise the keys'
// own address. Highway's quicksort does most of it. A long row is first split around medians until
// every thread has a part, and short rows go through a network, many at once.
template <typename Key>
class Sorter {
 public:
  explicit Sorter(Crew& crew) : crew_(crew), loops_(FindSortLoops(sizeof(Key))) {}

  void SortRows(const Key* from, Key* keys, int64_t rows, int64_t columns) const;
  void SortRow(const Key* from, std::span<Key> keys, int64_t threads) const;

 private:
  void SortInParts(const Key* from, std::span<Key> keys, int64_t parts) const;
  // Puts the keys that are at most `pivot` first, and says how many they are.
  int64_t Partition(const Key* from, std::span<Key> keys, Key pivot) const;

  Crew& crew_;
  SortLoops loops_;
};

}  // namespace tensord::kernels::cpu
