#include "kernels/cpu/bytes/program.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/bytes/ranges.h"
#include "kernels/cpu/memory.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::cpu {
namespace {

// What even an empty range costs, as bytes.
constexpr int64_t kRangeCost = 128;

const std::byte* FirstByte(const Argument& argument, int64_t element_size) {
  if (argument.memory == nullptr) return reinterpret_cast<const std::byte*>(&argument.scalar);
  return Data(*argument.memory) + argument.offset * element_size;
}

class BytesProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const Ranges ranges(args, crew);
    if (ranges.job.writes()) return WriteRanges(ranges);
    return ranges.job.reduces() ? ReduceRanges(ranges) : SearchRanges(ranges);
  }
};

}  // namespace

Ranges::Amounts::Amounts(const Argument& argument)
    : first(reinterpret_cast<const int64_t*>(FirstByte(argument, sizeof(int64_t)))),
      stride(argument.strides != nullptr ? std::ssize(*argument.strides) : 0) {}

Ranges::Ranges(const LaunchArgs& args, Crew& crew)
    : job(ir::FromParameters<bytes::Job>(args.parameters)),
      args(args),
      crew(crew),
      amounts_{Amounts(args.operands[bytes::kFirstOffset]),
               Amounts(args.operands[bytes::kSecondOffset]), Amounts(args.operands[bytes::kCount])},
      buffers_{FirstByte(args.operands[bytes::kFirst], 1),
               FirstByte(args.operands[bytes::kSecond], 1)},
      output_(Data(*args.output.memory)) {}

void Ranges::Fail(bytes::Word report) const {
  const std::atomic_ref slot(*Elements<bytes::Word>(args.operands[bytes::kOperands]));
  for (bytes::Word old = slot; old < report && !slot.compare_exchange_weak(old, report);) {
  }
}

void Ranges::ReadEach(absl::FunctionRef<int64_t(const bytes::Range&, std::byte*)> read,
                      int result_bytes) const {
  const bool brief = job.sizes[0] + job.ranges * kRangeCost < kTaskBytes;
  const int64_t per_task = CeilDiv(job.ranges, brief ? 1 : 8 * crew.size());
  crew.ForEachPart(job.ranges, per_task, [&](Range part) {
    int64_t work = 0;
    for (int64_t index = part.first; index < part.end(); ++index) {
      std::byte* const result = output_ + index * result_bytes;
      const bytes::Range range = (*this)[index];
      if (const bytes::Fault fault = Check(job, range)) {
        Fail(fault.Report());
        std::fill_n(result, result_bytes, std::byte{0});
      } else {
        work += read(range, result);
      }
      work += kRangeCost;
      if (work < 4 * kTaskBytes) continue;
      if (!crew.ShouldGoOn()) return;
      work = 0;
    }
  });
}

std::unique_ptr<CpuProgram> CompileBytes() { return std::make_unique<BytesProgram>(); }

int64_t BytesScratchBytes(const Geometry& geometry) {
  return WriteScratchBytes(ir::FromParameters<bytes::Job>(geometry.parameters));
}

}  // namespace tensord::kernels::cpu
