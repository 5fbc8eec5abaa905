// Copies between the layouts of a convolution's tensors and those that its loops want.
#pragma once

#include <array>
#include <cstdint>

namespace tensord::kernels::cpu {

// The first axis is that of a vector's lanes.
using BoxDims = std::array<int64_t, 4>;

template <typename T>
struct Box {
  T* data;
  BoxDims strides;
};

// Rows of `width` lanes, one for each element of the other axes in row-major order.
template <typename T>
Box<T> LanesLast(T* data, int64_t width, const BoxDims& sides) {
  return {data, {1, sides[2] * sides[3] * width, sides[3] * width, width}};
}

// For float and double.
template <typename T>
void CopyBox(const Box<T>& to, const Box<T>& from, const BoxDims& sides);

}  // namespace tensord::kernels::cpu
