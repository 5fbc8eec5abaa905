// Counts each chunk of the mask, which tells each where its positions go, and then lists them.
#include <algorithm>
#include <numeric>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kChunk = 1 << 18;
constexpr int64_t kTile = 2048;

class NonzeroProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const auto* mask = Elements<const uint8_t>(args.operands[0]);
    const int64_t length = args.shape.back();
    const int64_t chunks = CeilDiv(length, kChunk);
    auto* starts = reinterpret_cast<int64_t*>(Data(*args.scratch));
    crew.ForEach(chunks, [&](int64_t index) {
      const Range chunk = Part(index, kChunk, length);
      starts[index] = CountTrue(mask + chunk.first, chunk.count);
    });
    if (!crew.ShouldGoOn()) return;
    std::exclusive_scan(starts, starts + chunks, starts, int64_t{0});
    crew.ForEach(chunks, [&](int64_t index) {
      List(mask, Part(index, kChunk, length), Elements<int64_t>(args.output), starts[index],
           args.k);
    });
  }

 private:
  static void List(const uint8_t* mask, Range chunk, int64_t* out, int64_t next, int64_t end) {
    const bool streams = end * int64_t{sizeof(*out)} >= kStreamingBytes;
    int64_t positions[kTile];
    for (int64_t at = chunk.first; at < chunk.end() && next < end; at += kTile) {
      const int64_t found = ListTrue(positions, mask + at, std::min(kTile, chunk.end() - at), at);
      const int64_t count = std::min(found, end - next);
      if (streams) {
        StreamCopy(out + next, positions, count * int64_t{sizeof(*out)});
      } else {
        std::copy_n(positions, count, out + next);
      }
      next += count;
    }
    if (streams) FinishStreaming();
  }
};

}  // namespace

std::unique_ptr<CpuProgram> CompileNonzero() { return std::make_unique<NonzeroProgram>(); }

int64_t NonzeroScratchBytes(const Geometry& geometry) {
  return CeilDiv(geometry.shape.back(), kChunk) * int64_t{sizeof(int64_t)};
}

}  // namespace tensord::kernels::cpu
