// In sorted order, equal indices are a run. One task adds up all of a run, so no two write to the
// same element and no sum depends on how the work is shared. A launch may also come with no order,
// and with the length of the indexed axis as k. One task then keeps all the totals of a row.
#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"
#include "kernels/cpu/traversal.h"

namespace tensord::kernels::cpu {
namespace {

// Integers wrap, and narrow floats add up in float64.
template <typename T>
struct RunTotal {
  using Wide = std::conditional_t<std::is_same_v<T, float> || ir::Half<T>, double, uint64_t>;

  static RunTotal Of(T x) { return {ir::Convert<Wide>(x)}; }
  void Add(T x) { total += ir::Convert<Wide>(x); }
  T Result() const { return ir::Convert<T>(total); }

  Wide total;
};

// float64 carries its rounding errors. An infinite sum leaves NaN there.
template <>
struct RunTotal<double> {
  static RunTotal Of(double x) { return {x, 0}; }

  void Add(double x) {
    const double next = total + x;
    const double part = next - total;
    error += (total - (next - part)) + (x - part);
    total = next;
  }

  double Result() const { return error != 0 && std::isfinite(error) ? total + error : total; }

  double total;
  double error;
};

// The last row axes, as far as their elements share an index and are neighbours in the output.
struct SharedAxes {
  explicit SharedAxes(const Geometry& geometry) : first(geometry.row_rank) {
    const ir::Strides& values = *geometry.operands[0].strides;
    if (first > 0) stride = values[first - 1];
    for (int axis = first - 1; axis >= 0; --axis) {
      const bool shares = (*geometry.operands[1].strides)[axis] == 0;
      if (!shares || (*geometry.output.strides)[axis] != width) break;
      if (values[axis] != width * stride) break;
      first = axis;
      width *= geometry.shape[axis];
    }
  }

  int first;
  int64_t width = 1;
  // Of the values.
  int64_t stride = 0;
};

// An operand's elements along the column axis, at one place on the axes before the shared ones.
template <typename T>
struct IndexLine {
  IndexLine(const Argument& argument, const ir::Shape& shape, int rank, int64_t line)
      : data(Elements<T>(argument)), stride(argument.strides->back()) {
    for (int axis = rank - 1; axis >= 0; line /= shape[axis--]) {
      data += line % shape[axis] * (*argument.strides)[axis];
    }
  }

  T& operator[](int64_t entry) const { return data[entry * stride]; }

  T* data;
  int64_t stride;
};

template <typename T>
class RunAdder {
 public:
  RunAdder(const LaunchArgs& args, const SharedAxes& shared, int64_t line, Crew& crew)
      : args_(args),
        shared_(shared),
        crew_(crew),
        values_(args.operands[0], args.shape, shared.first, line),
        indices_(args.operands[1], args.shape, shared.first, line),
        order_(args.operands[2], args.shape, shared.first, line),
        output_(args.output, args.shape, shared.first, line) {}

  // The runs that start among these sorted entries.
  void AddRuns(Range entries) const {
    int64_t start = entries.first;
    while (start > 0 && start < entries.end() && IndexAt(start) == IndexAt(start - 1)) ++start;
    for (int64_t end = start; start < entries.end(); start = end) {
      const int64_t index = IndexAt(start);
      while (end < args_.shape.back() && IndexAt(end) == index) ++end;
      AddRun({start, end - start}, output_.data + index * args_.output.index_stride);
    }
  }

 private:
  // As many totals as stay in the first-level cache.
  static constexpr int64_t kLanes = 1024;

  int64_t IndexAt(int64_t entry) const { return indices_[order_[entry]]; }

  void AddRun(Range run, T* target) const {
    std::array<RunTotal<T>, kLanes> totals;
    for (int64_t lane = 0; lane < shared_.width; lane += kLanes) {
      if (run.count > kLanes && !crew_.ShouldGoOn()) return;
      const int64_t count = std::min(kLanes, shared_.width - lane);
      for (int64_t i = 0; i < count; ++i) totals[i] = RunTotal<T>::Of(target[lane + i]);
      for (int64_t entry = run.first; entry < run.end(); ++entry) {
        const T* terms = &values_[order_[entry]] + lane * shared_.stride;
        for (int64_t i = 0; i < count; ++i) totals[i].Add(terms[i * shared_.stride]);
      }
      for (int64_t i = 0; i < count; ++i) target[lane + i] = totals[i].Result();
    }
  }

  const LaunchArgs& args_;
  const SharedAxes shared_;
  Crew& crew_;
  const IndexLine<const T> values_;
  const IndexLine<const int64_t> indices_;
  const IndexLine<const int64_t> order_;
  const IndexLine<T> output_;
};

bool IsSorted(const Geometry& geometry) { return geometry.operands.size() == 3; }

template <typename T>
void AddUnsorted(const LaunchArgs& args, int64_t row) {
  const IndexLine<const T> values(args.operands[0], args.shape, args.row_rank, row);
  const IndexLine<const int64_t> indices(args.operands[1], args.shape, args.row_rank, row);
  IndexLine<T> output(args.output, args.shape, args.row_rank, row);
  output.stride = args.output.index_stride;
  auto* totals = reinterpret_cast<RunTotal<T>*>(Data(*args.scratch)) + row * args.k;
  const int64_t side = args.k;
  const int64_t length = args.shape.back();
  for (int64_t i = 0; i < side; ++i) totals[i] = RunTotal<T>::Of(output[i]);
  for (int64_t entry = 0; entry < length; ++entry) totals[indices[entry]].Add(values[entry]);
  for (int64_t i = 0; i < side; ++i) output[i] = totals[i].Result();
}

template <typename T>
class ScatterAddProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    if (IsSorted(args)) return RunSorted(args, crew);
    const int64_t per_task = CeilDiv(kTaskWork, kElementCost * (args.shape.back() + args.k));
    crew.ForEachPart(RowCount(args), per_task, [&](Range rows) {
      for (int64_t row = rows.first; row < rows.end(); ++row) AddUnsorted<T>(args, row);
    });
  }

 private:
  // In instructions. A sorted entry is likely to miss the cache.
  static constexpr int64_t kEntryCost = 128;
  static constexpr int64_t kElementCost = 8;

  static void RunSorted(const LaunchArgs& args, Crew& crew) {
    const SharedAxes shared(args);
    const int64_t length = args.shape.back();
    const int64_t per_task = CeilDiv(kTaskWork, kEntryCost + kElementCost * shared.width);
    crew.ForEachPart(ir::ElementCount(args.shape) / shared.width, per_task, [&](Range mine) {
      for (int64_t at = mine.first; at < mine.end();) {
        const Range entries = {at % length, std::min(length - at % length, mine.end() - at)};
        RunAdder<T>(args, shared, at / length, crew).AddRuns(entries);
        at += entries.count;
      }
    });
  }
};

}  // namespace

std::unique_ptr<CpuProgram> CompileScatterAdd(ir::DType dtype) {
  const auto compile = []<typename T>(T) -> std::unique_ptr<CpuProgram> {
    return std::make_unique<ScatterAddProgram<T>>();
  };
  // Signed integers wrap as unsigned ones do.
  if (IsInteger(dtype)) return ir::DispatchSize(SizeOf(dtype), compile);
  if (dtype == ir::DType::kFloat16) return compile(ir::Float16{});
  if (dtype == ir::DType::kBFloat16) return compile(ir::BFloat16{});
  return dtype == ir::DType::kFloat32 ? compile(float{}) : compile(double{});
}

int64_t ScatterAddScratchBytes(const ir::Kernel& kernel, const Geometry& geometry) {
  if (IsSorted(geometry)) return 0;
  const bool carries_errors = kernel.operands[0].dtype == ir::DType::kFloat64;
  const int64_t each = carries_errors ? sizeof(RunTotal<double>) : sizeof(RunTotal<float>);
  return RowCount(geometry) * geometry.k * each;
}

}  // namespace tensord::kernels::cpu
