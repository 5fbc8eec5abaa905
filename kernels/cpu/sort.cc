// Skeleton::kSort and kArgSort.
#include <algorithm>
#include <bit>
#include <limits>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"
#include "kernels/cpu/sorter.h"

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kChunk = 1 << 16;

// Sorts positions as words of the output itself, with as much of the key above each as fits. That
// is stable, and as fast as a sort of plain integers. Words that tie on a part of their keys are
// then sorted by the rest.
template <typename Key>
class Ranking {
 public:
  Ranking(const Key* keys, std::span<uint64_t> words, int64_t columns, Crew& crew)
      : keys_(keys),
        words_(words),
        columns_(columns),
        chunks_(CeilDiv(std::ssize(words), kChunk)),
        position_bits_(std::bit_width<uint64_t>(columns - 1)),
        position_mask_((uint64_t{1} << position_bits_) - 1),
        crew_(crew),
        sorter_(crew) {}

  void Run() {
    const int shift = Unfitted(Unfitted(kKeyBits) > 0 ? MeasureKeys() : kKeyBits);
    crew_.ForEachPart(std::ssize(words_), kChunk, [&](Range chunk) {
      ForEachRow(chunk, [&](int64_t row_start, Range part) { Pack(row_start, part, shift); });
    });
    sorter_.SortRows(words_.data(), words_.data(), std::ssize(words_) / columns_, columns_);
    if (!crew_.ShouldGoOn()) return;
    const std::vector<int64_t> cuts = CutBetweenTies(shift);
    crew_.ForEach(chunks_, [&](int64_t index) {
      ForEachRow({cuts[index], cuts[index + 1] - cuts[index]}, [&](int64_t row_start, Range part) {
        const std::span<uint64_t> words = words_.subspan(part.first, part.count);
        BreakTies(keys_ + row_start, words, shift);
        for (const uint64_t mask = position_mask_; uint64_t & word : words) word &= mask;
      });
    });
  }

 private:
  static constexpr int kKeyBits = std::numeric_limits<Key>::digits;

  // How many of so many low bits of a key a word has no room for.
  int Unfitted(int bits) const { return std::max(bits + position_bits_ - 64, 0); }

  // Finds the least key, and gives the width of the keys' distances from it.
  int MeasureKeys() {
    std::mutex mutex;
    Key greatest = least_ = keys_[0];
    crew_.ForEachPart(std::ssize(words_), kChunk, [&](Range chunk) {
      Key low = keys_[0];
      Key high = low;
      for (const Key key : std::span(keys_ + chunk.first, chunk.count)) {
        low = std::min(low, key);
        high = std::max(high, key);
      }
      const std::lock_guard lock(mutex);
      least_ = std::min(least_, low);
      greatest = std::max(greatest, high);
    });
    return std::bit_width(greatest - least_);
  }

  // Calls visit(where the row starts, its part of `range`).
  template <typename Visitor>
  void ForEachRow(Range range, Visitor visit) const {
    for (int64_t start = range.first / columns_ * columns_; start < range.end();
         start += columns_) {
      const int64_t first = std::max(start, range.first);
      visit(start, Range{first, std::min(start + columns_, range.end()) - first});
    }
  }

  // A function from a key and its position to a word, which leaves out the key's `shift` low bits.
  auto Packer(int shift) const {
    return [least = least_, bits = position_bits_, shift](Key key, uint64_t position) {
      return uint64_t{key - least} >> shift << bits | position;
    };
  }

  void Pack(int64_t row_start, Range part, int shift) const {
    const auto pack = Packer(shift);
    const Key* keys = keys_;
    uint64_t* words = words_.data();
    for (int64_t i = part.first; i < part.end(); ++i) words[i] = pack(keys[i], i - row_start);
  }

  // The starts of the chunks, each moved past the words that tie with the one before it.
  std::vector<int64_t> CutBetweenTies(int shift) const {
    std::vector<int64_t> cuts(chunks_ + 1, std::ssize(words_));
    for (int64_t i = 0; i < chunks_; ++i) {
      cuts[i] = i * kChunk;
      if (shift == 0 || i == 0) continue;
      const auto cut = words_.begin() + cuts[i];
      const auto row_end = words_.begin() + RoundUp(cuts[i], columns_);
      cuts[i] = std::upper_bound(cut, row_end, cut[-1] | position_mask_) - words_.begin();
    }
    return cuts;
  }

  // `words` are in order but for the `shift` low bits of their keys, which are in `row`.
  void BreakTies(const Key* row, std::span<uint64_t> words, int shift) const {
    if (shift == 0) return;
    const uint64_t mask = position_mask_;
    const auto tie = [mask](uint64_t a, uint64_t b) { return (a ^ b) <= mask; };
    const auto pack = Packer(Unfitted(shift));
    for (auto at = words.begin(); (at = std::adjacent_find(at, words.end(), tie)) != words.end();) {
      const std::span run(at, std::find_if(at, words.end(), [&](auto w) { return !tie(*at, w); }));
      for (uint64_t& word : run) word = pack(row[word & mask], word & mask);
      if (std::ssize(run) <= kShortRow / 8) {
        std::ranges::sort(run);
      } else if (!std::ranges::is_sorted(run)) {
        sorter_.SortRow(run.data(), run, crew_.size());
      }
      BreakTies(row, run, Unfitted(shift));
      at += std::ssize(run);
    }
  }

  const Key* keys_;
  const std::span<uint64_t> words_;
  const int64_t columns_;
  const int64_t chunks_;
  const int position_bits_;
  const uint64_t position_mask_;
  Key least_ = 0;
  Crew& crew_;
  const Sorter<uint64_t> sorter_;
};

template <typename Key>
class SortProgram final : public CpuProgram {
 public:
  explicit SortProgram(ir::Skeleton skeleton) : skeleton_(skeleton) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const Key* keys = Elements<Key>(args.operands[0]);
    const int64_t count = ir::ElementCount(args.shape);
    const int64_t columns = args.shape.back();
    if (skeleton_ == ir::Skeleton::kSort) {
      Sorter<Key>(crew).SortRows(keys, Elements<Key>(args.output), count / columns, columns);
    } else {
      Ranking<Key>(keys, std::span(Elements<uint64_t>(args.output), count), columns, crew).Run();
    }
  }

 private:
  ir::Skeleton skeleton_;
};

}  // namespace

std::unique_ptr<CpuProgram> CompileSort(const ir::Kernel& kernel) {
  if (kernel.operands[0].dtype == ir::DType::kUInt32) {
    return std::make_unique<SortProgram<uint32_t>>(kernel.skeleton);
  }
  return std::make_unique<SortProgram<uint64_t>>(kernel.skeleton);
}

}  // namespace tensord::kernels::cpu
