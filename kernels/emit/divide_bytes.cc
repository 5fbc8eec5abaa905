// The byte kernels. A range's length is not known here, so a launch has the teams that its whole
// buffer could use, and those that find no work end at once.
#include <algorithm>

#include "kernels/bytes/checks.h"
#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::emit {
namespace {

// A warp is worth starting for so much.
constexpr int64_t kWarpBytes = 4 << 10;

class ByteDivision {
 public:
  ByteDivision(const ir::Kernel& kernel, const Geometry& geometry, const Target& target)
      : kernel_(kernel),
        geometry_(geometry),
        job_(ir::FromParameters<bytes::Job>(geometry.parameters)),
        bytes_(job_.sizes[0]),
        most_warps_(kResidentWarps * target.multiprocessors) {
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
  void Write() {
    enum Entry { kSurvey, kSave, kWrite };
    constexpr int64_t kMostSurveyors = 256;
    recipe_.form.method = Method::kBytesWrite;
    const int64_t warps_for_ranges = CeilDiv(job_.ranges, kWarp);
    if (job_.ranges > 1) {
      helpers_ = WholeBlocks(std::min(warps_for_ranges, kMostSurveyors));
      recipe_.scratch_bytes = helpers_ * int64_t{sizeof(bytes::Survey)};
      Add(kSurvey, helpers_);
    } else if (job_.form() == bytes::Form::kMove) {
      // They save at most an eighth of the buffer.
      helpers_ = std::clamp<int64_t>(bytes_ / (8 * kWidestStrip), 1, most_warps_);
      if (helpers_ > 1) {
        recipe_.scratch_bytes = helpers_ * kWidestStrip;
        Add(kSave, helpers_);
      }
    }
    Add(kWrite, std::max(CeilDiv(bytes_, kWarpBytes), warps_for_ranges));
  }

  void Search() {
    enum Entry { kHeads, kRests, kResults };
    constexpr int64_t kProgressBytes = 24;
    recipe_.form.method = Method::kBytesSearch;
    const int64_t longest = std::max(job_.sizes[0], job_.sizes[1]);
    const int64_t searches = job_.ranges * (job_.form() == bytes::Form::kStringCompare ? 3 : 1);
    if (longest > kHeadBytes) {
      helpers_ = std::clamp<int64_t>(most_warps_ / job_.ranges, 1, longest / kWarpBytes);
      recipe_.scratch_bytes = searches * kProgressBytes;
    }
    Add(kHeads, job_.ranges);
    if (helpers_ == 0) return;
    Add(kRests, job_.ranges * helpers_);
    Add(kResults, CeilDiv(job_.ranges, kWarp));
  }

  void Reduce() {
    enum Entry { kTerms, kStates };
    constexpr int64_t kStateBytes = 16;
    constexpr int64_t kBlockWarps = kThreads / kWarp;
    recipe_.form.method = Method::kBytesReduce;
    recipe_.form.term = static_cast<ir::DType>(job_.term);
    const int64_t warps = std::min<int64_t>(most_warps_ / job_.ranges, bytes_ / kWarpBytes);
    const int64_t width = warps >= kBlockWarps ? kThreads : kWarp;
    helpers_ = std::max<int64_t>(warps / kBlockWarps, 1);
    Add(kTerms, job_.ranges * helpers_, width);
    if (helpers_ == 1) return;
    recipe_.scratch_bytes = job_.ranges * helpers_ * kStateBytes;
    Add(kStates, job_.ranges, width);
  }

  static int64_t WholeBlocks(int64_t warps) { return RoundUp(warps, TeamsPerBlock(kWarp, warps)); }

  void Add(int entry, int64_t teams, int64_t width = kWarp) {
    teams = std::min(teams, most_warps_ * kWarp / width);
    const int64_t height = TeamsPerBlock(width, teams);
    Pass pass = {.entry = entry,
                 .grid = {static_cast<uint32_t>(CeilDiv(teams, height)), 1, 1},
                 .block = {static_cast<uint32_t>(width), static_cast<uint32_t>(height), 1}};
    AddByteJob(pass, kernel_, geometry_, helpers_);
    recipe_.passes.push_back(std::move(pass));
  }

  const ir::Kernel& kernel_;
  const Geometry& geometry_;
  const bytes::Job job_;
  const int64_t bytes_;
  const int64_t most_warps_;
  int64_t helpers_ = 0;
  Recipe recipe_;
};

}  // namespace

// The rest of `Ranges` in bytes.cuh and bytes.glsl.
void AddByteJob(Pass& pass, const ir::Kernel& kernel, const Geometry& geometry, int64_t helpers) {
  const bool has_error_slot = kernel.operands.size() > bytes::kOperands;
  if (!has_error_slot) AddConstants(pass, {0});
  for (const int64_t parameter : geometry.parameters) AddConstants(pass, {parameter});
  for (const Argument& operand : geometry.operands.first(bytes::kOperands)) {
    AddConstants(pass, {operand.strides != nullptr ? std::ssize(*operand.strides) : -1});
  }
  AddConstants(pass, {helpers});
}

Recipe DivideBytes(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  return ByteDivision(kernel, geometry, target).Run();
}

}  // namespace tensord::kernels::emit
