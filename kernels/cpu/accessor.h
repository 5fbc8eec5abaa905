#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/range.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

// Moves ranges of elements between a strided tensor and dense tiles.
class Accessor {
 public:
  Accessor() = default;
  // `strides` belong to `shape`, and stand in for the argument's own.
  Accessor(const Argument& argument, int element_size, ir::Shape shape, ir::Strides strides);

  // Where the range lies if it is dense already; otherwise null.
  std::byte* Find(Range range) const {
    return dense_ ? data_ + (offset_ + range.first) * element_size_ : FindInOneRow(range);
  }

  // The same, or else `tile` once it is loaded.
  std::byte* Read(Range range, std::byte* tile) const {
    if (std::byte* dense = Find(range)) return dense;
    Load(range, tile);
    return tile;
  }

  // The tensor itself, if it is a matrix whose rows are dense and have `length` elements.
  std::optional<Block> AsMatrix(int64_t length) const;

  void Store(Range range, std::byte* tile) const;
  // The same, past the cache where it can, as StreamCopy does.
  void Stream(Range range, std::byte* tile) const;
  // The elements' offsets themselves.
  void LoadPositions(Range range, int64_t* tile) const;
  // As Read and Store, with each element moved by its index times the argument's index stride.
  void Gather(Range range, const int64_t* indices, std::byte* tile) const;
  void Scatter(Range range, const int64_t* indices, const std::byte* tile) const;
  // Tells Gather where its indices are loaded from, so that it copies whole the rows that share
  // one.
  void TakeIndicesFrom(const Accessor& indices);

 private:
  void Load(Range range, std::byte* tile) const;
  std::byte* FindInOneRow(Range range) const;
  template <typename Visitor>
  void ForEachBlock(Range range, Visitor visit) const;
  template <typename Visitor>
  void ForEachElement(Range range, Visitor visit) const;
  void GatherRows(Range range, const int64_t* indices, std::byte* tile) const;
  Block BlockAt(int64_t offset) const;

  std::byte* data_ = nullptr;
  int64_t offset_ = 0;
  int64_t index_stride_ = 0;
  int element_size_ = 0;
  CopyLoop copy_ = nullptr;
  // Collapsed, then padded to at least two axes.
  ir::Shape shape_;
  ir::Strides strides_;
  bool dense_ = false;
  bool gathers_rows_ = false;
};

}  // namespace tensord::kernels::cpu
