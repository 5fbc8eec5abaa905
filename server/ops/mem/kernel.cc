#include "server/ops/mem/kernel.h"

#include <algorithm>
#include <limits>

#include "kernels/ir/windows.h"
#include "server/ops/formula.h"
#include "server/ops/mem/errors.h"

namespace tensord::ops {

namespace bytes = kernels::bytes;

RangeKernel::RangeKernel(bytes::Form form, const Operands& operands)
    : first_(operands.first),
      second_(operands.second),
      amounts_{operands.first_offset, operands.second_offset, operands.count} {
  for (const Amount& amount : amounts_) {
    const auto* tensor = std::get_if<Value>(&amount);
    if (tensor != nullptr) shape_ = graph::BroadcastShapes(shape_, tensor->shape());
  }
  job.sizes[0] = first_.type().size();
  if (second_ && form == bytes::Form::kFill) {
    shape_ = graph::BroadcastShapes(shape_, second_->shape());
  } else if (second_) {
    job.sizes[1] = second_->type().size();
  }
  graph::CheckShape(shape_);
  job.ranges = ir::ElementCount(shape_);
  if (form == bytes::Form::kCopy && job.ranges == 1 && second_ && second_->id() == first_.id()) {
    form = bytes::Form::kMove;
    second_.reset();
  }
  job.form_code = static_cast<int64_t>(form);
}

Value RangeKernel::Read(DType dtype) const {
  // Any range may be as long as its buffer.
  constexpr int64_t kVectorBytes = 32;
  const int64_t work = job.sizes[0] / kVectorBytes + 1;
  return Special(Describe({dtype, shape_}, work), Inputs(Flatten(first_)));
}

Value RangeKernel::Write() const {
  const auto write = [&](Value x) { return Overwrite(Describe(x.type(), 1), Inputs(x)); };
  if (job.sizes[0] > 0 && (first_.rank() == 1 || first_.node().row_major)) return write(first_);
  // With nothing to check either, a GPU's launch would have no blocks.
  if (job.sizes[0] == 0 && job.ranges == 0) return Update(first_, first_, WholeOf(first_));
  // The old value must outlast a failure of the copy that puts it in order. No kernel is launched
  // for an empty output, so an empty buffer's checks run on a byte of their own.
  const Value written =
      job.sizes[0] > 0
          ? write(Copy(first_))
          : SliceAxis(write(Constant(first_.graph(), false, DType::kUInt8, {1})), 0, 0, 0);
  return Update(first_, Reshape(written, first_.shape()), WholeOf(first_));
}

graph::SpecialKernel RangeKernel::Describe(const ir::TensorType& type, int64_t work) const {
  return {.skeleton = ir::Skeleton::kBytes,
          .form = static_cast<uint8_t>(job.form()),
          .type = type,
          .work = work,
          .parameters = ir::ToParameters(job),
          .complaint = CheckNow() ? nullptr : ReportedRangeError};
}

bool RangeKernel::CheckNow() const {
  const auto is_number = [](const Amount& one) { return std::holds_alternative<int64_t>(one); };
  if (!std::ranges::all_of(amounts_, is_number)) return false;
  const auto number = [&](int position) { return std::get<int64_t>(amounts_[position]); };
  if (const bytes::Fault fault = Check(job, {{number(0), number(1)}, number(2)})) {
    throw graph::Rejection{RangeError(job, fault)};
  }
  return job.ranges == 1 && !job.takes_strings();
}

Values RangeKernel::Inputs(Value first) const {
  Values inputs = {Storable(first)};
  if (!second_) {
    inputs.push_back(ForEachRange(Amount()));
  } else {
    inputs.push_back(job.form() == bytes::Form::kFill ? Spread(*second_) : Flatten(*second_));
  }
  for (const Amount& amount : amounts_) inputs.push_back(ForEachRange(amount));
  return inputs;
}

Value RangeKernel::ForEachRange(const Amount& amount) const {
  const auto* tensor = std::get_if<Value>(&amount);
  if (tensor == nullptr) return Constant(first_.graph(), std::get<int64_t>(amount), DType::kInt64);
  const bool would_wrap = tensor->dtype() == DType::kUInt64;
  const int64_t most = std::numeric_limits<int64_t>::max();
  return Spread(Cast(would_wrap ? Minimum(*tensor, Like(*tensor, most)) : *tensor, DType::kInt64));
}

Value RangeKernel::Spread(Value x) const {
  return x.type().size() == 1 ? Reshape(x, {}) : Flatten(Broadcast(x, shape_));
}

}  // namespace tensord::ops
