#include "kernels/cpu/sorter.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

// Keys. A part is worth a thread from the first; past the second it would delay a cancellation.
constexpr int64_t kShortestPart = 1 << 15;
constexpr int64_t kLongestPart = 1 << 24;
constexpr int64_t kBlockBytes = 64 << 10;

template <typename Key>
void Quicksort(std::span<Key> keys) {
  thread_local const hwy::Sorter sorter;
  sorter(keys.data(), keys.size(), hwy::SortAscending());
}

// About half of the keys are at most this, as far as their repeats allow.
template <typename Key>
Key ChoosePivot(const Key* keys, int64_t count) {
  std::array<Key, 1024> sample;
  const int64_t gap = count / std::ssize(sample);
  // Uneven steps, so that a period in the keys does not show.
  for (int64_t i = 0; i < std::ssize(sample); ++i) sample[i] = keys[i * gap + i * i * 7919 % gap];
  Quicksort<Key>(sample);
  const auto middle = sample.begin() + sample.size() / 2;
  const auto [first, last] = std::ranges::equal_range(sample, *middle);
  return middle - first < last - middle && first != sample.begin() ? first[-1] : *middle;
}

struct Swap {
  int64_t left;
  int64_t right;
  int64_t count;
};

// Each block has its `lows` first. These swaps bring all of them before `boundary`.
std::vector<Swap> PlanSwaps(std::span<const int64_t> lows, int64_t block, int64_t boundary) {
  std::vector<Swap> swaps;
  int64_t donor = std::ssize(lows);
  int64_t spare = 0;  // The lows that `donor` still has past the boundary.
  for (int64_t taker = 0; taker * block < boundary; ++taker) {
    const int64_t end = std::min((taker + 1) * block, boundary);
    for (int64_t left = taker * block + lows[taker]; left < end;) {
      while (spare <= 0) {
        --donor;
        spare = lows[donor] - std::max<int64_t>(boundary - donor * block, 0);
      }
      const int64_t count = std::min(end - left, spare);
      spare -= count;
      swaps.push_back({left, std::max(donor * block, boundary) + spare, count});
      left += count;
    }
  }
  return swaps;
}

}  // namespace

template <typename Key>
void Sorter<Key>::SortRows(const Key* from, Key* keys, int64_t rows, int64_t columns) const {
  crew_.ForEachPart(rows, CeilDiv(kShortestPart, columns), [&](Range mine) {
    const int64_t first = mine.first * columns;
    if (columns <= kShortRow) {
      return loops_.sort_short_rows(keys + first, from + first, mine.count, columns);
    }
    for (int64_t at = first; at < mine.end() * columns; at += columns) {
      SortRow(from + at, std::span(keys + at, columns), CeilDiv(crew_.size(), rows));
    }
  });
}

template <typename Key>
void Sorter<Key>::SortRow(const Key* from, std::span<Key> keys, int64_t threads) const {
  SortInParts(from, keys, std::max(threads, CeilDiv(std::ssize(keys), kLongestPart)));
}

template <typename Key>
void Sorter<Key>::SortInParts(const Key* from, std::span<Key> keys, int64_t parts) const {
  if (parts == 1 || std::ssize(keys) < 2 * kShortestPart) {
    if (from != keys.data()) std::copy_n(from, keys.size(), keys.data());
    return Quicksort(keys);
  }
  const int64_t lows = Partition(from, keys, ChoosePivot(from, std::ssize(keys)));
  crew_.ForEach(2, [&](int64_t side) {
    const std::span<Key> half = side == 0 ? keys.first(lows) : keys.subspan(lows);
    SortInParts(half.data(), half, CeilDiv(parts, 2));
  });
}

// Each block is partitioned by itself, and then the keys that are on the wrong side change places.
template <typename Key>
int64_t Sorter<Key>::Partition(const Key* from, std::span<Key> keys, Key pivot) const {
  constexpr int64_t kBlock = kBlockBytes / sizeof(Key);
  std::vector<int64_t> lows(CeilDiv(std::ssize(keys), kBlock));
  crew_.ForEach(std::ssize(lows), [&](int64_t index) {
    const Range block = Part(index, kBlock, std::ssize(keys));
    Key copy[kBlock];
    const Key* source = from + block.first;
    if (from == keys.data()) source = std::copy_n(source, block.count, copy) - block.count;
    lows[index] = loops_.partition(&keys[block.first], source, block.count, pivot);
  });
  const int64_t boundary = std::reduce(lows.begin(), lows.end());
  const std::vector<Swap> swaps = PlanSwaps(lows, kBlock, boundary);
  crew_.ForEach(std::ssize(swaps), [&](int64_t index) {
    const auto [left, right, count] = swaps[index];
    std::swap_ranges(&keys[left], &keys[left] + count, &keys[right]);
  });
  return boundary;
}

template class Sorter<uint32_t>;
template class Sorter<uint64_t>;

}  // namespace tensord::kernels::cpu
