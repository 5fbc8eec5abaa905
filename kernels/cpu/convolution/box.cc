#include "kernels/cpu/convolution/box.h"

#include <utility>

#include "kernels/cpu/loops/windows.h"

namespace tensord::kernels::cpu {
namespace {

struct BoxAxis {
  int64_t side = 1;
  int64_t to = 0;
  int64_t from = 0;
};

}  // namespace

template <typename T>
void CopyBox(const Box<T>& to, const Box<T>& from, const BoxDims& sides) {
  static const CopyLoop copy = FindRowsCopy(sizeof(T));
  // From the innermost on, and merged where one stride walks two.
  BoxAxis axes[3];
  for (int count = 0, axis = 3; axis > 0; --axis) {
    if (sides[axis] == 1) continue;
    const BoxAxis next = {sides[axis], to.strides[axis], from.strides[axis]};
    BoxAxis* inner = count > 0 ? &axes[count - 1] : nullptr;
    if (inner && next.to == inner->side * inner->to && next.from == inner->side * inner->from) {
      inner->side *= next.side;
    } else {
      axes[count++] = next;
    }
  }
  auto& [columns, middle, outer] = axes;
  BoxAxis rows = {sides[0], to.strides[0], from.strides[0]};
  if (rows.side == 1) std::swap(rows, middle);
  // The loop runs along the columns.
  if (rows.to == 1 && (rows.from == 1 || columns.side < 4)) std::swap(rows, columns);
  for (int64_t i = 0; i < outer.side; ++i) {
    for (int64_t j = 0; j < middle.side; ++j) {
      copy({to.data + i * outer.to + j * middle.to, rows.to, columns.to},
           {from.data + i * outer.from + j * middle.from, rows.from, columns.from}, rows.side,
           columns.side);
    }
  }
}

template void CopyBox(const Box<float>&, const Box<float>&, const BoxDims&);
template void CopyBox(const Box<double>&, const Box<double>&, const BoxDims&);

}  // namespace tensord::kernels::cpu
