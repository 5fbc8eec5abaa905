#include "kernels/cpu/routines/lapack.h"

#include <type_traits>

namespace tensord::kernels::cpu {
namespace {

// Calls `visit` with each element of the matrix and its stored twin. It goes by square tiles,
// since what is near in one order is far in the other.
template <typename Element, typename T>
void VisitAs(const Stored& stored, Columns<T> matrix, auto visit) {
  constexpr int kTile = 16;
  auto* elements = reinterpret_cast<Element*>(stored.data);
  for (int top = 0; top < matrix.rows; top += kTile) {
    for (int left = 0; left < matrix.columns; left += kTile) {
      for (int i = top; i < std::min(top + kTile, matrix.rows); ++i) {
        for (int j = left; j < std::min(left + kTile, matrix.columns); ++j) {
          visit(matrix(i, j), elements[i * stored.row_stride + j]);
        }
      }
    }
  }
}

// `Kind` is double or Complex, whichever is stored.
template <typename Kind, typename T>
void Visit(const Stored& stored, Columns<T> matrix, auto visit) {
  using Single = std::conditional_t<kIsComplex<Kind>, std::complex<float>, float>;
  if (PartOf(stored.dtype) == ir::DType::kFloat32) return VisitAs<Single>(stored, matrix, visit);
  VisitAs<Kind>(stored, matrix, visit);
}

}  // namespace

template <typename T>
void Load(const Stored& from, Columns<T> to) {
  Visit<T>(from, to, [](T& wide, auto stored) { wide = stored; });
}

template <typename T>
void Store(Columns<T> from, const Stored& to) {
  const auto store = [](T wide, auto& stored) { stored = wide; };
  if (IsComplex(to.dtype)) return Visit<Complex>(to, from, store);
  Visit<T>(to, from, store);
}

template void Load(const Stored&, Columns<double>);
template void Load(const Stored&, Columns<Complex>);
template void Store(Columns<double>, const Stored&);
template void Store(Columns<Complex>, const Stored&);

}  // namespace tensord::kernels::cpu
