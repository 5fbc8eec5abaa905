// The forward Fourier transform of one row of complex doubles, of any length, in O(n log n).
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/arithmetic.h"
#include "kernels/cpu/crew.h"
#include "kernels/cpu/routines/stockham.h"

namespace tensord::kernels::cpu {

// The powers of exp(-2 pi i / n), each as the product of two from tables of about sqrt(n).
class Roots {
 public:
  explicit Roots(int64_t n);

  // From 0 to n.
  Complex operator[](int64_t power) const {
    return Times(coarse_[power >> shift_], fine_[power & ((int64_t{1} << shift_) - 1)]);
  }

  int64_t bytes() const { return (coarse_.size() + fine_.size()) * sizeof(Complex); }

 private:
  int shift_;
  std::vector<Complex> coarse_;
  std::vector<Complex> fine_;
};

// Calls `body` with each number below `count`, on the crew's threads if that is worth it.
void ForEachPoint(Crew& crew, int64_t count, auto body) {
  constexpr int64_t kShare = 1 << 15;
  const auto run = [&](int64_t task) {
    const int64_t end = std::min(count, (task + 1) * kShare);
    for (int64_t i = task * kShare; i < end; ++i) body(i);
  };
  count <= kShare ? run(0) : crew.ForEach(CeilDiv(count, kShare), run);
}

// Immutable. Sizes are in elements. A long transform shares its work with the crew, and gives up
// when that is interrupted.
class Dft {
 public:
  static std::unique_ptr<Dft> Make(int64_t length);

  virtual ~Dft() = default;

  virtual int64_t work_size() const = 0;
  virtual int64_t table_size() const { return 0; }
  virtual int64_t bytes() const = 0;

  // Fills the table that Run reads, which is too large to keep between launches.
  virtual void Prepare(Complex* /*table*/, Complex* /*work*/, Crew& /*crew*/) const {}
  // Transforms the row at the start of `work`, and returns where in `work` the result is.
  virtual Complex* Run(Complex* work, const Complex* table, Crew& crew) const = 0;
};

}  // namespace tensord::kernels::cpu
