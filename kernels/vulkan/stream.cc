#include "kernels/vulkan/stream.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/vulkan/compiler.h"

namespace tensord::kernels::vulkan {
namespace {

// For each of a stream's two command buffers, so that one fills while the other crosses the bus.
constexpr int64_t kMostStagedBytes = 2 * Recording::kLargestPiece;
// What a thread costs even if it finds nothing to do, as LaunchArgs::work counts.
constexpr double kLeastThreadWork = 16;
// The command buffers that one long launch may have waiting.
constexpr size_t kMostAhead = 64;

// A launch's words, as emit::Pass describes them, and the memory behind them.
struct Binding {
  void Add(const Argument& argument, ir::Operand operand, bool writes) {
    if (operand.source == ir::Source::kScalar) return words.push_back(argument.scalar);
    if (operand.source == ir::Source::kPosition) return words.push_back(argument.offset);
    if (argument.memory == nullptr) return words.push_back(0);
    const Heap::Part& part = PartOf(*argument.memory);
    const int64_t offset = argument.offset * SizeOf(operand.dtype);
    words.push_back(part.slab().address + part.start() + offset);
    accesses.push_back(operand.source == ir::Source::kErrorSlot
                           ? Access{&part, true, offset, offset + SizeOf(operand.dtype)}
                           : Access{&part, writes});
  }

  absl::InlinedVector<uint64_t, 16> words;
  absl::InlinedVector<Access, 16> accesses;
};

class VulkanStream final : public Stream {
 public:
  VulkanStream(Timeline& timeline, double most_work) : timeline_(timeline), most_work_(most_work) {}

  absl::Status Write(std::span<const Outbound> pieces) override {
    return Stage(pieces, &Recording::Write);
  }

  absl::Status Read(std::span<const Inbound> pieces) override {
    return Stage(pieces, &Recording::Read);
  }

  absl::Status Copy(MemoryRange from, MemoryRange to, int64_t bytes) override {
    TENSORD_TRY(Begin());
    if (bytes > 0) recording_->Copy(from, to, bytes);
    return absl::OkStatus();
  }

  absl::Status Launch(const Program& program, const LaunchArgs& args) override {
    const auto& pipelines = static_cast<const Pipelines&>(program);
    Binding binding;
    binding.Add({.memory = args.scratch}, {ir::Source::kBuffer, ir::DType::kUInt8}, true);
    binding.Add(args.output, {ir::Source::kBuffer, pipelines.output}, true);
    for (size_t i = 0; i < args.operands.size(); ++i) {
      binding.Add(args.operands[i], pipelines.operands[i], false);
    }
    for (const emit::Pass& pass : static_cast<const emit::Recipe&>(args.schedule).passes) {
      TENSORD_TRY(Dispatch(pipelines.entries[pass.entry].get(), pass, binding, args.work));
    }
    return absl::OkStatus();
  }

  // With no barrier between them, they run together anyway.
  absl::Status LaunchTogether(const Program& program,
                              std::span<const LaunchArgs> launches) override {
    for (const LaunchArgs& args : launches) TENSORD_TRY(Launch(program, args));
    return absl::OkStatus();
  }

  Fence Submit() override {
    if (recording_ != nullptr) {
      Send();
    } else if (last_.passed()) {
      last_ = Fence();  // Its failure has been told, or is about to be.
    }
    Fence fence = Fence::Pending();
    last_.Then([fence, sent = std::exchange(sent_, {}), last = last_,
                status = std::exchange(status_, {})]() mutable {
      for (const Fence& earlier : sent) status.Update(earlier.status());
      status.Update(last.status());
      fence.Signal(std::move(status));
    });
    return fence;
  }

 private:
  absl::Status Begin() {
    if (recording_ != nullptr) return absl::OkStatus();
    auto recording = timeline_.Record();
    TENSORD_TRY(recording.status());
    recording_ = *std::move(recording);
    return absl::OkStatus();
  }

  template <typename Byte>
  absl::Status Stage(std::span<const Piece<Byte>> pieces,
                     absl::Status (Recording::*copy)(const Piece<Byte>&)) {
    for (const auto& [host, device] : pieces) {
      for (int64_t done = 0; done < std::ssize(host); done += Recording::kLargestPiece) {
        if (recording_ != nullptr && recording_->staged_bytes() >= kMostStagedBytes) SendAhead(1);
        TENSORD_TRY(Begin());
        const int64_t bytes = std::min(std::ssize(host) - done, Recording::kLargestPiece);
        TENSORD_TRY((*recording_.*copy)(
            {host.subspan(done, bytes), {device.memory, device.offset_bytes + done}}));
      }
    }
    return absl::OkStatus();
  }

  // A driver resets a device that one submission holds for seconds, so a long pass takes several.
  absl::Status Dispatch(VkPipeline pipeline, const emit::Pass& pass, const Binding& binding,
                        double work) {
    const uint64_t blocks = uint64_t{pass.grid[0]} * pass.grid[1];
    const double of_block =
        std::max(work / static_cast<double>(blocks), emit::kThreads * kLeastThreadWork);
    const auto most = static_cast<uint64_t>(std::max(most_work_ / of_block, 1.0));
    for (uint64_t first = 0; first < blocks; first += most) {
      if (work_ >= most_work_ / 2) SendAhead(kMostAhead);
      TENSORD_TRY(Begin());
      const uint64_t end = std::min(first + most, blocks);
      TENSORD_TRY(
          recording_->Dispatch(pipeline, pass, first, end, binding.words, binding.accesses));
      work_ += of_block * static_cast<double>(end - first);
    }
    return absl::OkStatus();
  }

  void Send() {
    sent_.push_back(last_ = timeline_.Submit(std::move(recording_)));
    work_ = 0;
  }

  // Before the fence is asked for. It waits until no more than `most` are left.
  void SendAhead(size_t most) {
    Send();
    for (; sent_.size() > most; sent_.erase(sent_.begin())) status_.Update(sent_.front().Wait());
  }

  Timeline& timeline_;
  const double most_work_;
  std::unique_ptr<Recording> recording_;
  double work_ = 0;
  Fence last_;
  // Since the last fence: the latest command buffers, and how those before them went.
  std::vector<Fence> sent_;
  absl::Status status_;
};

}  // namespace

std::unique_ptr<Stream> MakeStream(Timeline& timeline, double most_work) {
  return std::make_unique<VulkanStream>(timeline, most_work);
}

}  // namespace tensord::kernels::vulkan
