#include <algorithm>
#include <numeric>
#include <span>

#include "kernels/cpu/accessor.h"
#include "kernels/cpu/loops/scalar_ops.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

// Keeps the best so far as a heap in the output itself. Few elements beat the worst of those, so
// nearly all the time goes to a vector search for the next that does.
template <typename T>
class TopKProgram final : public CpuProgram {
 public:
  explicit TopKProgram(SearchLoop search) : search_(search) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const Argument& input = args.operands[0];
    const int64_t length = args.shape.back();
    const int64_t rows = ir::ElementCount(args.shape) / length;
    const Accessor row_starts(input, sizeof(T), {args.shape.begin(), args.shape.end() - 1},
                              {input.strides->begin(), input.strides->end() - 1});
    const int64_t task = CeilDiv(kTaskWork, 2 * length + 512 * args.k);
    crew.ForEach(CeilDiv(rows, task), [&](int64_t index) {
      for (int64_t row = index * task; row < std::min(rows, (index + 1) * task); ++row) {
        int64_t start = 0;
        row_starts.LoadPositions({row, 1}, &start);
        Select(Elements<T>(input) + (start - input.offset), length, input.strides->back(),
               {Elements<int64_t>(args.output) + row * args.k, static_cast<size_t>(args.k)}, crew);
      }
    });
  }

 private:
  void Select(const T* x, int64_t length, int64_t stride, std::span<int64_t> best,
              Crew& crew) const {
    const auto precedes = [=](int64_t i, int64_t j) {
      const T a = x[i * stride];
      const T b = x[j * stride];
      if (IsNan(a) != IsNan(b)) return IsNan(a);
      return a > b || (!(a < b) && i < j);
    };
    std::iota(best.begin(), best.end(), 0);
    std::ranges::make_heap(best, precedes);
    for (auto next = std::ssize(best); next < length && crew.ShouldGoOn();) {
      const T worst = x[best.front() * stride];
      if (IsNan(worst)) break;
      const int64_t end = std::min(length, next + kTaskWork);
      if (stride == 1) next += search_(x + next, end - next, &worst);
      while (next < end && x[next * stride] <= worst) ++next;
      if (next == end) continue;
      std::ranges::pop_heap(best, precedes);
      best.back() = next++;
      std::ranges::push_heap(best, precedes);
    }
    std::ranges::sort(best, precedes);
  }

  SearchLoop search_;
};

}  // namespace

std::unique_ptr<CpuProgram> CompileTopK(ir::DType dtype) {
  return DispatchNumber(dtype, [&]<typename T>(T) -> std::unique_ptr<CpuProgram> {
    return std::make_unique<TopKProgram<T>>(FindSearch(dtype));
  });
}

}  // namespace tensord::kernels::cpu
