// C's functions on memory, for tensors of bytes.
#include "kernels/ir/bytes.h"
#include "server/ops/formula.h"
#include "server/ops/mem/kernel.h"

namespace tensord::ops {
namespace {

using ByteForm = kernels::bytes::Form;

Amount AmountOf(const Call& call, std::string_view name) {
  const auto* literal = std::get_if<Literal>(&call.Raw(name));
  if (literal == nullptr) return call.Input(name);
  return static_cast<int64_t>(graph::Encode(*literal, DType::kInt64));
}

Value BytesOf(const Call& call, std::string_view name) {
  const auto* tensor = std::get_if<Value>(&call.Raw(name));
  if (tensor == nullptr || tensor->dtype() != DType::kUInt8) {
    Reject(ErrorKind::kType, "{} must be a uint8 tensor, but got {}", name,
           tensor != nullptr ? ToString(tensor->type()) : "a number");
  }
  return *tensor;
}

RangeKernel::Operands OneSide(const Call& call, const Amount& count = {}) {
  return {.first = BytesOf(call, "buf"), .first_offset = AmountOf(call, "offset"), .count = count};
}

RangeKernel::Operands TwoSides(const Call& call, const std::string& first,
                               const std::string& second, const Amount& count = {}) {
  return {BytesOf(call, first), BytesOf(call, second), AmountOf(call, first + "_offset"),
          AmountOf(call, second + "_offset"), count};
}

Values SetBytes(Call& call) {
  RangeKernel::Operands operands = OneSide(call, AmountOf(call, "n"));
  operands.second = call.Input("value");
  return {RangeKernel(ByteForm::kFill, operands).Write()};
}

template <bool kMayOverlap>
Values CopyBytes(Call& call) {
  RangeKernel kernel(ByteForm::kCopy, TwoSides(call, "dst", "src", AmountOf(call, "n")));
  const bool within = BytesOf(call, "dst").id() == BytesOf(call, "src").id();
  kernel.job.forbids_overlap = within && !kMayOverlap ? 1 : 0;
  return {kernel.Write()};
}

Values MeasureString(Call& call) {
  return {RangeKernel(ByteForm::kStringLength, OneSide(call)).Read(DType::kInt64)};
}

Values CompareStrings(Call& call) {
  return {RangeKernel(ByteForm::kStringCompare, TwoSides(call, "a", "b")).Read(DType::kInt32)};
}

Values CompareBytes(Call& call) {
  const RangeKernel kernel(ByteForm::kCompare, TwoSides(call, "a", "b", AmountOf(call, "n")));
  return {kernel.Read(DType::kInt32)};
}

template <ByteForm kForm>
Values ReduceArray(Call& call) {
  const RangeKernel::Operands operands = OneSide(call, AmountOf(call, "count"));
  const DType term = call.DType("dtype");
  if (!IsInteger(term) && !IsFloating(term)) {
    Reject(ErrorKind::kType, "dtype must be integer or floating, but got {}", Name(term));
  }
  RangeKernel kernel(kForm, operands);
  kernel.job.term = static_cast<int64_t>(term);
  kernel.job.span = SizeOf(term);
  const Value result = kernel.Read(ir::ReducedDType(ir::ReductionOf(kForm), term));
  return {IsHalf(term) ? Cast(result, term) : result};
}

constexpr Op kOps[] = {
    {"memset(buf: any, offset: index, value: assigned, n: index)",
     "buf, with the n bytes from offset on set to value. With tensors of offsets, values or "
     "lengths it sets many ranges, and where those meet the last wins.",
     ShapeRule::kBytes, SetBytes},
    {"memcpy(dst: any, dst_offset: index, src: assigned, src_offset: index, n: index)",
     "As memmove, but where dst is src, a range that overlaps its source is an error.",
     ShapeRule::kBytes, CopyBytes<false>},
    {"memmove(dst: any, dst_offset: index, src: assigned, src_offset: index, n: index)",
     "dst, with the n bytes from dst_offset on taken from src at src_offset. With tensors of "
     "offsets or lengths it copies many ranges: all are read first, and the last written wins.",
     ShapeRule::kBytes, CopyBytes<true>},
    {"strlen(buf: any, offset: index)",
     "For each offset, the number of bytes from there up to the next 0, which must exist.",
     ShapeRule::kBytes, MeasureString},
    {"strcmp(a: any, a_offset: index, b: any, b_offset: index)",
     "For each pair of strings, the first unequal byte of a less that of b, or 0. Each string must "
     "end in a 0.",
     ShapeRule::kBytes, CompareStrings},
    {"memcmp(a: any, a_offset: index, b: any, b_offset: index, n: index)",
     "For each pair of ranges of n bytes, the first unequal byte of a less that of b, or 0.",
     ShapeRule::kBytes, CompareBytes},
    {"array_sum(buf: any, offset: index, count: index, dtype: dtype)",
     "For each offset in bytes, the sum of the count little-endian numbers of dtype there, which "
     "need not be aligned. Integers add up as 64 bits.",
     ShapeRule::kBytesSum, ReduceArray<ByteForm::kSum>},
    {"array_min(buf: any, offset: index, count: index, dtype: dtype)",
     "The least of the numbers that array_sum would add; NaN if there is one. There must be some.",
     ShapeRule::kBytes, ReduceArray<ByteForm::kMin>},
    {"array_max(buf: any, offset: index, count: index, dtype: dtype)",
     "The greatest of the numbers that array_sum would add; NaN if there is one. There must be "
     "some.",
     ShapeRule::kBytes, ReduceArray<ByteForm::kMax>},
};

}  // namespace

std::span<const Op> MemOps() { return kOps; }

}  // namespace tensord::ops
