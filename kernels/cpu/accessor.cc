#include "kernels/cpu/accessor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {

Accessor::Accessor(const Argument& argument, int element_size, ir::Shape shape, ir::Strides strides)
    : data_(argument.memory != nullptr ? Data(*argument.memory) : nullptr),
      offset_(argument.offset),
      index_stride_(argument.index_stride),
      element_size_(element_size),
      copy_(FindCopy(element_size)),
      shape_(std::move(shape)),
      strides_(std::move(strides)) {
  ir::Collapse(shape_, strides_);
  dense_ = ir::IsDense(shape_, strides_);
  while (shape_.size() < 2) {
    shape_.insert(shape_.begin(), 1);
    strides_.insert(strides_.begin(), 0);
  }
}

// Cuts the range into matrices over the last two axes, and calls
// visit(offset in the tensor, position in the tile, rows, columns) for each.
template <typename Visitor>
void Accessor::ForEachBlock(Range range, Visitor visit) const {
  const size_t last = shape_.size() - 1;
  for (int64_t done = 0; done < range.count;) {
    int64_t rest = range.first + done;
    int64_t offset = offset_;
    int64_t index[2] = {};  // On the last axis, and on the one before.
    for (size_t axis = last + 1; axis-- > 0 && rest > 0; rest /= shape_[axis]) {
      if (last - axis < 2) index[last - axis] = rest % shape_[axis];
      offset += rest % shape_[axis] * strides_[axis];
    }
    const int64_t left = range.count - done;
    const int64_t columns = std::min(shape_[last] - index[0], left);
    const int64_t rows =
        columns == shape_[last] ? std::min(shape_[last - 1] - index[1], left / columns) : 1;
    visit(offset, done, rows, columns);
    done += rows * columns;
  }
}

template <typename Visitor>
void Accessor::ForEachElement(Range range, Visitor visit) const {
  const int64_t row_stride = strides_[strides_.size() - 2];
  const int64_t stride = strides_.back();
  ForEachBlock(range, [&](int64_t offset, int64_t position, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row, offset += row_stride, position += columns) {
      for (int64_t i = 0; i < columns; ++i) visit(offset + i * stride, position + i);
    }
  });
}

Block Accessor::BlockAt(int64_t offset) const {
  return {data_ + offset * element_size_, strides_[strides_.size() - 2], strides_.back()};
}

std::byte* Accessor::FindInOneRow(Range range) const {
  if (strides_.back() != 1 || range.first % shape_.back() + range.count > shape_.back()) {
    return nullptr;
  }
  std::byte* found = nullptr;
  ForEachBlock(range, [&](int64_t offset, auto...) { found = data_ + offset * element_size_; });
  return found;
}

std::optional<Block> Accessor::AsMatrix(int64_t length) const {
  if (data_ == nullptr) return std::nullopt;
  if (dense_) return Block{Find({}), length, 1};
  if (shape_.size() > 2 || shape_.back() != length || strides_.back() != 1) return std::nullopt;
  return BlockAt(offset_);
}

void Accessor::Load(Range range, std::byte* tile) const {
  ForEachBlock(range, [&](int64_t offset, int64_t position, int64_t rows, int64_t columns) {
    copy_({tile + position * element_size_, columns, 1}, BlockAt(offset), rows, columns);
  });
}

void Accessor::Store(Range range, std::byte* tile) const {
  ForEachBlock(range, [&](int64_t offset, int64_t position, int64_t rows, int64_t columns) {
    copy_(BlockAt(offset), {tile + position * element_size_, columns, 1}, rows, columns);
  });
}

void Accessor::Stream(Range range, std::byte* tile) const {
  if (dense_) return StreamCopy(Find(range), tile, range.count * element_size_);
  // In short rows, too few cache lines are whole.
  if (strides_.back() != 1 || shape_.back() * element_size_ < 2 * kCacheLine) {
    return Store(range, tile);
  }
  const int64_t pitch = strides_[strides_.size() - 2] * element_size_;
  ForEachBlock(range, [&](int64_t offset, int64_t position, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      StreamCopy(data_ + offset * element_size_ + row * pitch,
                 tile + (position + row * columns) * element_size_, columns * element_size_);
    }
  });
}

void Accessor::LoadPositions(Range range, int64_t* tile) const {
  ForEachElement(range, [tile](int64_t offset, int64_t i) { tile[i] = offset; });
}

void Accessor::TakeIndicesFrom(const Accessor& indices) {
  gathers_rows_ = strides_.back() == 1 && shape_.back() * element_size_ >= kCacheLine / 2 &&
                  indices.strides_.back() == 0 && indices.shape_.back() % shape_.back() == 0;
}

void Accessor::GatherRows(Range range, const int64_t* indices, std::byte* tile) const {
  // The processor cannot guess where a row starts, but follows one that is longer than this.
  constexpr int64_t kLeadBytes = 512;
  constexpr int64_t kRowsAhead = 8;
  const int64_t row_stride = strides_[strides_.size() - 2];
  ForEachBlock(range, [&](int64_t offset, int64_t position, int64_t rows, int64_t columns) {
    const int64_t bytes = columns * element_size_;
    const auto source = [&](int64_t row) {
      const int64_t index = indices[position + row * columns];
      return data_ + (offset + row * row_stride + index * index_stride_) * element_size_;
    };
    for (int64_t row = 0; row < rows; ++row) {
      const std::byte* later = source(std::min(row + kRowsAhead, rows - 1));
      Prefetch(later, std::min(bytes, kLeadBytes));
      std::memcpy(tile + position * element_size_ + row * bytes, source(row), bytes);
    }
  });
}

void Accessor::Gather(Range range, const int64_t* indices, std::byte* tile) const {
  if (gathers_rows_) return GatherRows(range, indices, tile);
  DispatchBits(element_size_, [&]<typename T>(T) {
    ForEachElement(range, [to = reinterpret_cast<T*>(tile), from = reinterpret_cast<T*>(data_),
                           indices, stride = index_stride_](int64_t offset, int64_t i) {
      to[i] = from[offset + indices[i] * stride];
    });
  });
}

void Accessor::Scatter(Range range, const int64_t* indices, const std::byte* tile) const {
  DispatchBits(element_size_, [&]<typename T>(T) {
    ForEachElement(
        range, [to = reinterpret_cast<T*>(data_), from = reinterpret_cast<const T*>(tile), indices,
                stride = index_stride_](int64_t offset, int64_t i) {
          to[offset + indices[i] * stride] = from[i];
        });
  });
}

}  // namespace tensord::kernels::cpu
