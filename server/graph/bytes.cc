#include "server/graph/bytes.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "kernels/bytes/checks.h"
#include "kernels/ir/bytes.h"
#include "kernels/ir/windows.h"
#include "server/graph/byte_errors.h"
#include "server/graph/compute.h"
#include "server/graph/error.h"
#include "server/graph/special.h"

namespace tensord::graph {
namespace {

using ir::DType;
using kernels::bytes::Form;

constexpr int64_t kUnused = 0;

// One launch, as it is put together.
class RangeKernel {
 public:
  // `second` is a buffer, or what a fill writes.
  RangeKernel(Form form, const Cursor& first, std::optional<Value> second,
              const Amount& second_offset, const Amount& count)
      : first_(first.buffer), second_(second), amounts_{first.offset, second_offset, count} {
    job.form_code = static_cast<int64_t>(form);
    job.width = SizeOf(first_.dtype());
    job.sizes[0] = first_.type().size();
    if (job.sides() == 2) job.sizes[1] = second->type().size();
    for (const Amount& amount : amounts_) {
      const auto* tensor = std::get_if<Value>(&amount);
      if (tensor != nullptr) shape_ = BroadcastShapes(shape_, tensor->shape());
    }
    if (form == Form::kFill) shape_ = BroadcastShapes(shape_, second->shape());
    CheckShape(shape_);
    job.ranges = ir::ElementCount(shape_);
  }

  Value Read(DType dtype) const {
    const int64_t work = std::max<int64_t>(job.sizes[0] / std::max<int64_t>(job.ranges, 1), 1);
    return Special(Describe({dtype, shape_}, work), Operands(Flatten(first_)));
  }

  Value Write() {
    if (job.form() == Form::kCopy && job.ranges == 1 && second_->id() == first_.id()) {
      job.form_code = static_cast<int64_t>(Form::kMove);
      second_.reset();
    }
    const auto write = [&](Value x) { return Overwrite(Describe(x.type(), 1), Operands(x)); };
    if (job.sizes[0] > 0 && (first_.rank() == 1 || first_.node().row_major)) return write(first_);
    // The old value must outlast a failure of the copy that puts it in order. No kernel is launched
    // for an empty output, so an empty buffer's checks run on a stand-in.
    const Value written =
        job.sizes[0] > 0
            ? write(Copy(first_))
            : SliceAxis(write(Constant(first_.graph(), false, first_.dtype(), {1})), 0, 0, 0);
    return Update(first_, Reshape(written, first_.shape()), WholeOf(first_));
  }

  kernels::bytes::Job job = {.span = 1};

 private:
  SpecialKernel Describe(const ir::TensorType& type, int64_t work) const {
    return {ir::Skeleton::kBytes,  static_cast<uint8_t>(job.form()),         type, work,
            ir::ToParameters(job), CheckNow() ? nullptr : ReportedRangeError};
  }

  // Whether that leaves the device nothing to check.
  bool CheckNow() const {
    const auto is_number = [](const Amount& amount) { return amount.index() == 0; };
    if (!std::ranges::all_of(amounts_, is_number)) return false;
    const auto number = [&](int position) { return std::get<int64_t>(amounts_[position]); };
    if (const auto fault = Check(job, {{number(0), number(1)}, number(2)})) {
      throw Rejection{RangeError(job, fault)};
    }
    return job.ranges == 1 && !job.takes_strings();
  }

  Values Operands(Value first) const {
    Values operands = {Storable(first)};
    if (!second_) {
      operands.push_back(ForEachRange(kUnused));
    } else {
      operands.push_back(job.form() == Form::kFill ? Spread(*second_) : Flatten(*second_));
    }
    for (const Amount& amount : amounts_) operands.push_back(ForEachRange(amount));
    return operands;
  }

  Value ForEachRange(const Amount& amount) const {
    const auto* tensor = std::get_if<Value>(&amount);
    if (tensor == nullptr)
      return Constant(first_.graph(), std::get<int64_t>(amount), DType::kInt64);
    const bool would_wrap = tensor->dtype() == DType::kUInt64;
    const int64_t most = std::numeric_limits<int64_t>::max();
    return Spread(
        Cast(would_wrap ? Minimum(*tensor, Like(*tensor, most)) : *tensor, DType::kInt64));
  }

  Value Spread(Value x) const {
    return x.type().size() == 1 ? Reshape(x, {}) : Flatten(Broadcast(x, shape_));
  }

  Value first_;
  std::optional<Value> second_;
  // The two offsets and the count.
  std::array<Amount, 3> amounts_;
  ir::Shape shape_;
};

RangeKernel Over(Form form, const Cursor& x, const Amount& count) {
  return {form, x, std::nullopt, kUnused, count};
}

RangeKernel Over(Form form, const Cursor& a, const Cursor& b, const Amount& count) {
  return {form, a, b.buffer, b.offset, count};
}

}  // namespace

Value FillRange(const Cursor& to, Value value, const Amount& count) {
  return RangeKernel(Form::kFill, to, value, kUnused, count).Write();
}

Value CopyRange(const Cursor& to, const Cursor& from, const Amount& count, Overlap overlap) {
  RangeKernel kernel = Over(Form::kCopy, to, from, count);
  kernel.job.forbids_overlap = overlap == Overlap::kFails && to.buffer.id() == from.buffer.id();
  return kernel.Write();
}

Value FindZero(const Cursor& x, const Amount& count) {
  return Over(Form::kFindZero, x, count).Read(DType::kInt64);
}

Value FindDifference(const Cursor& a, const Cursor& b, const Amount& count) {
  return Over(Form::kFindDifference, a, b, count).Read(DType::kInt64);
}

Value FindDifferenceOrZero(const Cursor& a, const Cursor& b, const Amount& count) {
  return Over(Form::kFindDifferenceOrZero, a, b, count).Read(DType::kInt64);
}

Value StringLength(const Cursor& x) {
  return Over(Form::kStringLength, x, kUnused).Read(DType::kInt64);
}

Value CompareRanges(const Cursor& a, const Cursor& b, const Amount& count) {
  return Over(Form::kCompare, a, b, count).Read(DType::kInt32);
}

Value CompareStrings(const Cursor& a, const Cursor& b) {
  return Over(Form::kStringCompare, a, b, kUnused).Read(DType::kInt32);
}

Value ReduceRange(ir::ReduceOp reduction, const Cursor& x, const Amount& count, DType term) {
  const bool adds = reduction == ir::ReduceOp::kSum;
  const Form extreme = reduction == ir::ReduceOp::kMin ? Form::kMin : Form::kMax;
  RangeKernel kernel = Over(adds ? Form::kSum : extreme, x, count);
  kernel.job.term = static_cast<int64_t>(term);
  kernel.job.span = SizeOf(term) / kernel.job.width;
  const Value result = kernel.Read(ir::ReducedDType(reduction, term));
  return IsHalf(term) ? Cast(result, term) : result;
}

}  // namespace tensord::graph
