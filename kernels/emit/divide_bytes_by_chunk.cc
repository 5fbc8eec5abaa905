// The byte kernels for a target with no warps, where a thread takes chunks of 16 bytes by itself. A
// range's length is not known here, so a launch has the threads that its whole buffer could need.
#include <algorithm>

#include "kernels/bytes/job.h"
#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::emit {
namespace {

constexpr int64_t kChunk = 16;

class ChunkDivision {
 public:
  ChunkDivision(const ir::Kernel& kernel, const Geometry& geometry, const Target& target)
      : kernel_(kernel),
        geometry_(geometry),
        target_(target),
        job_(ir::FromParameters<bytes::Job>(geometry.parameters)) {
    recipe_.form.accesses = {Access::kStrided};
  }

  Recipe Run() && {
    if (job_.writes()) {
      Write();
    } else if (job_.reduces()) {
      Reduce();
    } else {
      Search();
    }
    return std::move(recipe_);
  }

 private:
  // For each of so many `tasks` over `size` bytes: enough to fill the GPU, and that none takes too
  // many turns.
  int64_t ThreadsFor(int64_t size, int64_t tasks, int64_t turns_per_chunk) const {
    const int64_t chunks = std::max<int64_t>(CeilDiv(size, kChunk), 1);
    const int64_t resident = kResidentWarps * kWarp * target_.multiprocessors;
    return std::max(std::min(resident / tasks, chunks),
                    CeilDiv(chunks * turns_per_chunk, target_.most_turns));
  }

  void Write() {
    enum Entry { kClear, kClaim, kSave, kWrite };
    constexpr int64_t kSurveyBytes = 32;
    recipe_.form.method = Method::kBytesWrite;
    const int64_t size = job_.sizes[0];
    helpers_ = ThreadsFor(size, 1, std::min<int64_t>(job_.ranges, kFewRanges));
    if (job_.ranges > kFewRanges) {
      // A word for each byte, each 16 of those, and so on. Every level is rounded up.
      const int64_t words = RoundUp(size + size / (kChunk - 1) + 2 * kChunk, 4);
      recipe_.scratch_bytes = kSurveyBytes + 4 * words;
      const int64_t chunks = recipe_.scratch_bytes / kChunk;
      Add(kClear, BlocksFor(chunks), chunks);
      Add(kClaim, BlocksFor(job_.ranges), helpers_);
    } else if (job_.form() == bytes::Form::kMove) {
      recipe_.scratch_bytes = RoundUp(size, kChunk);
      Add(kSave, BlocksFor(helpers_), helpers_);
    }
    Add(kWrite, BlocksFor(helpers_), helpers_);
  }

  void Search() {
    enum Entry { kHeads, kRests, kResults };
    constexpr int64_t kProgressBytes = 24;
    recipe_.form.method = Method::kBytesSearch;
    helpers_ = ThreadsFor(std::max(job_.sizes[0], job_.sizes[1]), job_.ranges, 1);
    recipe_.scratch_bytes = job_.ranges * kProgressBytes;
    Add(kHeads, BlocksFor(job_.ranges), helpers_);
    Add(kRests, BlocksFor(job_.ranges * helpers_), helpers_);
    Add(kResults, BlocksFor(job_.ranges), helpers_);
  }

  void Reduce() {
    enum Entry { kTerms, kStates };
    constexpr int64_t kStateBytes = 16;
    recipe_.form.method = Method::kBytesReduce;
    recipe_.form.term = static_cast<ir::DType>(job_.term);
    const int64_t threads = ThreadsFor(job_.sizes[0], job_.ranges, kChunk / 4);
    const int64_t width = PowerOfTwo(threads, kThreads);
    helpers_ = CeilDiv(threads, width);
    const auto add = [&](Entry entry, int64_t teams) {
      Add(entry, {CeilDiv(teams * width, kThreads), width, kThreads / width}, helpers_);
    };
    add(kTerms, job_.ranges * helpers_);
    if (helpers_ == 1) return;
    recipe_.scratch_bytes = job_.ranges * helpers_ * kStateBytes;
    add(kStates, job_.ranges);
  }

  void Add(int entry, Blocks blocks, int64_t helpers) {
    AddByteJob(recipe_.passes.emplace_back(PassOver(entry, blocks)), kernel_, geometry_, helpers);
  }

  const ir::Kernel& kernel_;
  const Geometry& geometry_;
  const Target& target_;
  const bytes::Job job_;
  int64_t helpers_ = 0;
  Recipe recipe_;
};

}  // namespace

Recipe DivideBytesByChunk(const ir::Kernel& kernel, const Geometry& geometry,
                          const Target& target) {
  return ChunkDivision(kernel, geometry, target).Run();
}

}  // namespace tensord::kernels::emit
