#include "server/ops/mem/errors.h"

#include <cstdlib>
#include <string>
#include <string_view>

#include "kernels/ir/windows.h"
#include "server/graph/error.h"

namespace tensord::ops {

namespace bytes = kernels::bytes;

namespace {

using bytes::Flaw;
using graph::ErrorKind;

// As the ops name them.
std::string_view BufferName(const bytes::Job& job, int side) {
  if (job.sides() == 1) return "buf";
  if (job.writes()) return side == 0 ? "dst" : "src";
  return side == 0 ? "a" : "b";
}

// A number that a report had no room for is empty.
absl::Status WordFlaw(const bytes::Job& job, Flaw flaw, int side, const std::string& first,
                      const std::string& second) {
  const std::string buffer =
      fmt::format("{}, which has {} bytes", BufferName(job, side), job.sizes[side]);
  const std::string unit =
      job.reduces() ? fmt::format("{} elements", Name(static_cast<ir::DType>(job.term))) : "bytes";
  const std::string length = second.empty() ? "" : fmt::format(" of {} {}", second, unit);
  const std::string place = first.empty() ? "" : " at offset " + first;
  switch (flaw) {
    case Flaw::kOutside:
      return MakeError(
          ErrorKind::kIndex,
          fmt::format("the {}{} is not inside {}",
                      job.takes_strings() ? "string" : "range" + length, place, buffer));
    case Flaw::kOverlap:
      return MakeError(ErrorKind::kValue,
                       fmt::format("the two ranges{}{} overlap; memmove allows that", length,
                                   first.empty() ? "" : " start " + first + " apart, so they"));
    case Flaw::kEmpty:
      return MakeError(ErrorKind::kValue,
                       fmt::format("the range{} has 0 elements, so it has no {}", place,
                                   job.form() == bytes::Form::kMin ? "minimum" : "maximum"));
    case Flaw::kUnterminated:
      return MakeError(ErrorKind::kValue,
                       fmt::format("the string{} has no terminator in {}", place, buffer));
    default:
      return MakeError(ErrorKind::kValue,
                       fmt::format("the ranges add up to {} {}; the limit is {} for {}", first,
                                   unit, MostWritten(job), buffer));
  }
}

// The signed number in so many bits of a report, from bit `lowest` up.
std::string NumberIn(bytes::Word report, int lowest, int bits) {
  const int64_t number = static_cast<int64_t>(report << (64 - bits - lowest)) >> (64 - bits);
  if (std::abs(number) < bytes::kGreatestNumber) return fmt::to_string(number);
  return fmt::format("{} or {}", number, number < 0 ? "less" : "more");
}

}  // namespace

absl::Status RangeError(const bytes::Job& job, const bytes::Fault& fault) {
  return WordFlaw(job, fault.flaw, fault.side, fmt::to_string(fault.numbers[0]),
                  fmt::to_string(fault.numbers[1]));
}

absl::Status ReportedRangeError(std::span<const int64_t> parameters, int64_t report) {
  constexpr int kBits = bytes::kNumberBits;
  const auto word = static_cast<bytes::Word>(report);
  const auto head = static_cast<int>(word >> kBits);
  std::string numbers[2];
  if (const int held = head & 3; held == bytes::kBoth) {
    numbers[0] = NumberIn(word, kBits / 2, kBits / 2);
    numbers[1] = NumberIn(word, 0, kBits / 2);
  } else {
    numbers[held - bytes::kFirstAlone] = NumberIn(word, 0, kBits);
  }
  return WordFlaw(ir::FromParameters<bytes::Job>(parameters), static_cast<Flaw>(head >> 3),
                  head >> 2 & 1, numbers[0], numbers[1]);
}

}  // namespace tensord::ops
