#include "kernels/cuda/product.h"

#include <algorithm>
#include <utility>

#include "kernels/arithmetic.h"

namespace tensord::kernels::cuda {
namespace {

using ir::DType;
using Axis = Gemm::Axis;

// The library adds terms up one by one in float32. Past these, the error would show in the result.
constexpr int64_t kDeepestFloat32Sum = 1 << 16;
constexpr int64_t kDeepestHalfSum = 1 << 20;
// A smaller piece of a deep sum leaves the GPU idle, and our own kernel does the pieces side by
// side.
constexpr int64_t kFewestResultsOfAPiece = 1 << 12;
constexpr int64_t kMostCalls = 256;
// Some of the library's kernels give the batch a grid dimension.
constexpr int64_t kLongestBatch = 65535;
constexpr int64_t kGemmBytes = 2 << 10;

Axis AxisOf(const Geometry& geometry, size_t axis) {
  return {geometry.shape[axis], (*geometry.operands[0].strides)[axis],
          (*geometry.operands[1].strides)[axis], (*geometry.output.strides)[axis]};
}

// Whether stepping along `outer` goes on where `inner` ends.
bool Continues(const Axis& outer, const Axis& inner) {
  return outer.a == inner.a * inner.side && outer.b == inner.b * inner.side &&
         outer.c == inner.c * inner.side;
}

// As few as will do, the innermost first.
std::vector<Axis> BatchAxes(const Geometry& geometry) {
  std::vector<Axis> axes;
  for (size_t i = geometry.shape.size() - 3; i-- > 0;) {
    const Axis axis = AxisOf(geometry, i);
    if (axis.side == 1) continue;
    if (!axes.empty() && Continues(axis, axes.back())) {
      axes.back().side *= axis.side;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

// A batch of inputs and one matrix of weights make one tall product.
void FoldIntoRows(std::vector<Axis>& batch, Gemm::Shape& shape) {
  if (batch.empty() || batch[0].b != 0 || (shape.k.side > 1 && shape.k.a != 1)) return;
  Axis rows = shape.m.side == 1 ? Axis{1, batch[0].a, 0, batch[0].c} : shape.m;
  if (rows.a < shape.k.side || !Continues(batch[0], rows)) return;
  rows.side *= batch[0].side;
  shape.m = rows;
  batch.erase(batch.begin());
}

// Gives the library the longest axis that it can walk.
void TakeBatchAxis(std::vector<Axis>& batch, Gemm::Shape& shape) {
  const auto length = [](const Axis& axis) {
    return axis.a >= 0 && axis.b >= 0 && axis.side <= kLongestBatch ? axis.side : 0;
  };
  const auto longest = std::ranges::max_element(batch, {}, length);
  if (longest == batch.end() || length(*longest) == 0) return;
  shape.batch = *longest;
  batch.erase(longest);
}

// How many terms one call may add up; 0 if the library should not be asked.
int64_t PieceLength(DType dtype, const Gemm::Shape& shape) {
  const int64_t k = shape.k.side;
  if (dtype == DType::kFloat64) return k;
  // Pieces would be rounded to 16 bits as they are added up.
  if (IsHalf(dtype)) return k <= kDeepestHalfSum ? k : 0;
  if (k <= kDeepestFloat32Sum) return k;
  const int64_t results = shape.batch.side * shape.m.side * shape.n.side;
  return results >= kFewestResultsOfAPiece ? kDeepestFloat32Sum : 0;
}

}  // namespace

std::unique_ptr<Product> Product::Fit(cublasLtHandle_t library, const ir::Kernel& kernel,
                                      const Geometry& geometry) {
  const DType dtype = kernel.operands[0].dtype;
  if (!IsFloating(dtype)) return nullptr;
  const size_t rank = geometry.shape.size();
  Gemm::Shape shape = {.m = AxisOf(geometry, rank - 3),
                       .n = AxisOf(geometry, rank - 2),
                       .k = AxisOf(geometry, rank - 1),
                       .tf32 = kernel.tf32};
  std::vector<Axis> loops = BatchAxes(geometry);
  FoldIntoRows(loops, shape);
  TakeBatchAxis(loops, shape);
  const Axis k = shape.k;
  const int64_t piece = PieceLength(dtype, shape);
  int64_t entries = 1;
  for (const Axis& axis : loops) entries *= axis.side;
  if (piece == 0 || CeilDiv(k.side, piece) > kMostCalls / entries) return nullptr;

  auto product = std::make_unique<Product>();
  const int64_t size = SizeOf(dtype);
  for (int64_t first = 0; first < k.side; first += piece) {
    const int64_t length = std::min(piece, k.side - first);
    // The pieces between the first and the last are alike.
    if (first <= piece || length < piece) {
      shape.k.side = length;
      shape.accumulates = first > 0;
      const auto& gemm = product->gemms.emplace_back(Gemm::Fit(library, dtype, shape));
      if (gemm == nullptr) return nullptr;
      product->scratch_bytes = std::max(product->scratch_bytes, gemm->workspace_bytes());
    }
    product->calls.push_back(
        {product->gemms.back().get(), 0, first * k.a * size, first * k.b * size});
  }
  for (const Axis& axis : loops) {
    const size_t each = product->calls.size();
    for (size_t i = 0; i < each * (axis.side - 1); ++i) {
      const auto [gemm, c, a, b] = product->calls[i];
      product->calls.push_back({gemm, c + axis.c * size, a + axis.a * size, b + axis.b * size});
    }
  }
  product->variant = "cuBLASLt";
  product->bytes =
      std::ssize(product->gemms) * kGemmBytes + std::ssize(product->calls) * int64_t{sizeof(Call)};
  return product;
}

}  // namespace tensord::kernels::cuda
