#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/loops/scalar_ops.h"

namespace tensord::kernels::cpu {
namespace {

template <typename T>
constexpr ir::DType kFloat = sizeof(T) == sizeof(float) ? ir::DType::kFloat32 : ir::DType::kFloat64;

// For integers, and for products too small to fill a vector.
template <typename T>
void PlainGemm(const Product& gemm, Crew& crew) {
  using Sum = std::conditional_t<std::floating_point<T>, double, decltype(Wrapping(T{}))>;
  constexpr int64_t kWidth = 256;
  constexpr int64_t kLongRow = 4096;
  const auto* a = static_cast<const T*>(gemm.a.data);
  const auto* b = static_cast<const T*>(gemm.b.data);
  for (int64_t first = 0; first < gemm.n; first += kWidth) {
    const int64_t width = std::min(kWidth, gemm.n - first);
    for (int64_t i = 0; i < gemm.m; ++i) {
      if (gemm.k * width >= kLongRow && !crew.ShouldGoOn()) return;
      Sum sums[kWidth];
      std::fill_n(sums, width, 0);
      for (int64_t p = 0; p < gemm.k; ++p) {
        const Sum scale = a[i * gemm.a.row_stride + p * gemm.a.stride];
        const T* line = b + p * gemm.b.row_stride + first * gemm.b.stride;
        for (int64_t j = 0; j < width; ++j) sums[j] += scale * line[j * gemm.b.stride];
      }
      std::copy_n(sums, width, static_cast<T*>(gemm.c.data) + i * gemm.c.row_stride + first);
    }
  }
}

// So many columns of the result, over so many terms.
template <typename T>
Product PartOf(Product product, Range columns, Range terms) {
  auto& [m, n, k, a, b, c, adds, packs] = product;
  n = columns.count;
  k = terms.count;
  a.data = static_cast<T*>(a.data) + terms.first * a.stride;
  b.data = static_cast<T*>(b.data) + terms.first * b.row_stride + columns.first * b.stride;
  c.data = static_cast<T*>(c.data) + columns.first * c.stride;
  return product;
}

Product Transposed(const Product& product) {
  const auto turned = [](const Block& x) { return Block{x.data, x.stride, x.row_stride}; };
  return {product.n, product.m, product.k, turned(product.b), turned(product.a), turned(product.c)};
}

// True if it is a matrix times a vector, both dense along k, and has now been done.
bool RunAsDots(const Product& product, ir::DType dtype) {
  const auto& [m, n, k, a, b, c, adds, packs] = product;
  if (std::min(m, n) > 1 || a.stride != 1 || b.row_stride != 1) return false;
  ComputeDots(m == 1 ? Dots{n, k, b.data, b.stride, a.data, c.data, 1}
                     : Dots{m, k, a.data, a.row_stride, b.data, c.data, c.row_stride},
              dtype);
  return true;
}

// Cuts `b` into parts that fit the cache.
template <typename T>
void FloatGemm(const Product& given, Crew& crew) {
  constexpr int64_t kTiny = 128;
  constexpr int64_t kNarrow = 64;
  constexpr int64_t kFirstLevel = (24 << 10) / sizeof(T);
  // A packed part takes 512 KiB.
  constexpr int64_t kWidest = 512 / sizeof(T);
  constexpr int64_t kDeepest = 1024;
  constexpr int64_t kStreams = 4;
  if (given.m * given.n * given.k <= kTiny) return PlainGemm<T>(given, crew);
  if (RunAsDots(given, kFloat<T>)) return;

  // Turning a large operand round costs more than turning a narrow result.
  const bool turns = given.b.stride != 1 && given.n > 1
                         ? given.m <= kNarrow && given.m < given.n
                         : given.a.stride != 1 && given.n <= kFewRows && given.n < given.m;
  Product product = turns ? Transposed(given) : given;
  const auto& [m, n, k, a, b, c, adds, packs] = product;
  const bool streams = Streams(m, b) && n > kNarrow;
  product.packs = !streams && (b.stride != 1 || k * b.row_stride > kFirstLevel);
  const int64_t width = streams ? n : RoundUp(CeilDiv(n, CeilDiv(n, kWidest)), kNarrow);
  const int64_t depth = streams ? kStreams : CeilDiv(k, CeilDiv(k, kDeepest));
  for (int64_t across = 0; across * width < n; ++across) {
    for (int64_t down = 0; down * depth < k && (down + across == 0 || crew.ShouldGoOn()); ++down) {
      Product part = PartOf<T>(product, Part(across, width, n), Part(down, depth, k));
      part.adds = down > 0;
      ComputeProduct(part, kFloat<T>);
    }
  }
}

void Float32Gemm(const Product& gemm, Crew& crew) {
  constexpr int64_t kPiece = kLongestFloatSum;
  if (gemm.k <= kPiece) return FloatGemm<float>(gemm, crew);
  const auto each_result = [&](auto visit) {
    for (int64_t i = 0; i < gemm.m; ++i) {
      float* row = static_cast<float*>(gemm.c.data) + i * gemm.c.row_stride;
      for (int64_t j = 0; j < gemm.n; ++j) visit(row[j], i * gemm.n + j);
    }
  };
  std::vector<double> sums(gemm.m * gemm.n);
  for (int64_t piece = 0; piece * kPiece < gemm.k && crew.ShouldGoOn(); ++piece) {
    FloatGemm<float>(PartOf<float>(gemm, {0, gemm.n}, Part(piece, kPiece, gemm.k)), crew);
    each_result([&](float result, int64_t at) { sums[at] += result; });
  }
  each_result([&](float& result, int64_t at) { result = static_cast<float>(sums[at]); });
}

}  // namespace

GemmFunction FindGemm(ir::DType dtype) {
  if (dtype == ir::DType::kFloat32) return Float32Gemm;
  if (dtype == ir::DType::kFloat64) return FloatGemm<double>;
  // Wrapping products ignore signs.
  return ir::DispatchSize(SizeOf(dtype),
                          []<typename T>(T) -> GemmFunction { return PlainGemm<T>; });
}

}  // namespace tensord::kernels::cpu
