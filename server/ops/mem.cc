// C's functions on memory, for tensors of bytes.
#include "server/graph/bytes.h"
#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

graph::Amount AmountOf(const Call& call, std::string_view name) {
  const auto* literal = std::get_if<Literal>(&call.Raw(name));
  if (literal == nullptr) return call.Input(name);
  return static_cast<int64_t>(graph::Encode(*literal, DType::kInt64));
}

graph::Cursor CursorOf(const Call& call, std::string_view buffer, std::string_view offset) {
  const auto* bytes = std::get_if<Value>(&call.Raw(buffer));
  if (bytes == nullptr || bytes->dtype() != DType::kUInt8) {
    Reject(ErrorKind::kType, "{} must be a uint8 tensor, but got {}", buffer,
           bytes != nullptr ? ToString(bytes->type()) : "a number");
  }
  return {*bytes, AmountOf(call, offset)};
}

Values SetBytes(Call& call) {
  const graph::Cursor to = CursorOf(call, "buf", "offset");
  return {FillRange(to, call.Input("value"), AmountOf(call, "n"))};
}

template <graph::Overlap kOverlap>
Values CopyBytes(Call& call) {
  const graph::Cursor to = CursorOf(call, "dst", "dst_offset");
  const graph::Cursor from = CursorOf(call, "src", "src_offset");
  return {CopyRange(to, from, AmountOf(call, "n"), kOverlap)};
}

Values MeasureString(Call& call) { return {StringLength(CursorOf(call, "buf", "offset"))}; }

template <bool kStrings>
Values CompareBytes(Call& call) {
  const graph::Cursor a = CursorOf(call, "a", "a_offset");
  const graph::Cursor b = CursorOf(call, "b", "b_offset");
  return {kStrings ? CompareStrings(a, b) : CompareRanges(a, b, AmountOf(call, "n"))};
}

template <ReduceOp kOp>
Values ReduceArray(Call& call) {
  const graph::Cursor x = CursorOf(call, "buf", "offset");
  const DType dtype = call.DType("dtype");
  if (!IsInteger(dtype) && !IsFloating(dtype)) {
    Reject(ErrorKind::kType, "dtype must be integer or floating, but got {}", Name(dtype));
  }
  return {ReduceRange(kOp, x, AmountOf(call, "count"), dtype)};
}

constexpr Op kOps[] = {
    {"memset(buf: any, offset: index, value: assigned, n: index)",
     "buf, with the n bytes from offset on set to value. With tensors of offsets, values or "
     "lengths it sets many ranges, and where those meet the last wins.",
     ShapeRule::kBytes, SetBytes},
    {"memcpy(dst: any, dst_offset: index, src: assigned, src_offset: index, n: index)",
     "As memmove, but where dst is src, a range that overlaps its source is an error.",
     ShapeRule::kBytes, CopyBytes<graph::Overlap::kFails>},
    {"memmove(dst: any, dst_offset: index, src: assigned, src_offset: index, n: index)",
     "dst, with the n bytes from dst_offset on taken from src at src_offset. With tensors of "
     "offsets or lengths it copies many ranges: all are read first, and the last written wins.",
     ShapeRule::kBytes, CopyBytes<graph::Overlap::kAllowed>},
    {"strlen(buf: any, offset: index)",
     "For each offset, the number of bytes from there up to the next 0, which must exist.",
     ShapeRule::kBytes, MeasureString},
    {"strcmp(a: any, a_offset: index, b: any, b_offset: index)",
     "For each pair of strings, the first unequal byte of a less that of b, or 0. Each string must "
     "end in a 0.",
     ShapeRule::kBytes, CompareBytes<true>},
    {"memcmp(a: any, a_offset: index, b: any, b_offset: index, n: index)",
     "For each pair of ranges of n bytes, the first unequal byte of a less that of b, or 0.",
     ShapeRule::kBytes, CompareBytes<false>},
    {"array_sum(buf: any, offset: index, count: index, dtype: dtype)",
     "For each offset in bytes, the sum of the count little-endian numbers of dtype there, which "
     "need not be aligned. Integers add up as 64 bits.",
     ShapeRule::kBytesSum, ReduceArray<ReduceOp::kSum>},
    {"array_min(buf: any, offset: index, count: index, dtype: dtype)",
     "The least of the numbers that array_sum would add; NaN if there is one. There must be some.",
     ShapeRule::kBytes, ReduceArray<ReduceOp::kMin>},
    {"array_max(buf: any, offset: index, count: index, dtype: dtype)",
     "The greatest of the numbers that array_sum would add; NaN if there is one. There must be "
     "some.",
     ShapeRule::kBytes, ReduceArray<ReduceOp::kMax>},
};

}  // namespace

std::span<const Op> MemOps() { return kOps; }

}  // namespace tensord::ops
