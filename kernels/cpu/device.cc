#include "kernels/cpu/device.h"

#include <fmt/format.h>
#include <hwy/highway.h>

#include <algorithm>

#include "kernels/cpu/attention/program.h"
#include "kernels/cpu/bytes/program.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/circuit/program.h"
#include "kernels/cpu/converted.h"
#include "kernels/cpu/gates/program.h"
#include "kernels/cpu/grid/program.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"
#include "kernels/cpu/routines/routine.h"

namespace tensord::kernels::cpu {
namespace {

std::byte* Address(MemoryRange range) { return Data(range.memory) + range.offset_bytes; }

class CpuStream final : public Stream {
 public:
  explicit CpuStream(ThreadPool& pool) : pool_(pool) {}

  absl::Status Write(std::span<const Outbound> pieces) override {
    for (const auto& [from, to] : pieces) {
      // So far into a tensor, its start has left the cache anyway.
      if (to.offset_bytes < kStreamingBytes) {
        std::ranges::copy(from, Address(to));
        continue;
      }
      StreamCopy(Address(to), from.data(), std::ssize(from));
      FinishStreaming();
    }
    return absl::OkStatus();
  }

  absl::Status Read(std::span<const Inbound> pieces) override {
    for (const auto& [to, from] : pieces) std::copy_n(Address(from), to.size(), to.data());
    return absl::OkStatus();
  }

  absl::Status Copy(MemoryRange from, MemoryRange to, int64_t bytes) override {
    std::copy_n(Address(from), bytes, Address(to));
    return absl::OkStatus();
  }

  absl::Status Launch(const Program& program, const LaunchArgs& args) override {
    Crew crew(pool_, args.interruption);
    static_cast<const CpuProgram&>(program).Run(args, crew);
    return crew.status();
  }

  absl::Status LaunchTogether(const Program& program,
                              std::span<const LaunchArgs> launches) override {
    Crew crew(pool_, launches[0].interruption);
    static_cast<const CpuProgram&>(program).RunTogether(launches, crew);
    return crew.status();
  }

  Fence Submit() override { return Fence(); }

 private:
  ThreadPool& pool_;
};

const char* InstructionSet() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(targets & -targets);  // Better targets have lower bits.
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(ThreadPool& pool)
      : pool_(pool), info_{"cpu", fmt::format("{} threads, {}", pool.size(), InstructionSet())} {}

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(int64_t bytes) override {
    if (auto memory = HostMemory::Allocate(bytes)) return memory;
    return absl::ResourceExhaustedError(fmt::format("the system refused {} bytes", bytes));
  }

  // A program divides its work at each launch.
  std::shared_ptr<const Schedule> Fit(const ir::Kernel& kernel, const Geometry& geometry) override {
    if (kernel.skeleton == ir::Skeleton::kCustom) return schedule_;
    if (NeedsConversion(kernel)) return FitConverted(*this, kernel, geometry);
    const int threads = pool_.size();
    using enum ir::Skeleton;
    // clang-format off
    switch (kernel.skeleton) {
      case kConvolution: return FitConvolution(kernel, geometry, threads);
      case kRoutine: return FitRoutine(kernel, geometry, threads);
      case kAttention: return FitAttention(kernel, geometry, threads);
      case kGates: return FitGates(kernel, geometry, threads);
      case kCircuit: return FitCircuit(kernel, geometry, threads);
      case kGrid: return FitGrid(geometry, threads);
      case kNonzero: return WithScratch(NonzeroScratchBytes(geometry));
      case kScatterAdd: return WithScratch(ScatterAddScratchBytes(kernel, geometry));
      case kBytes: return WithScratch(BytesScratchBytes(geometry));
      default: return kernel.program.empty() ? schedule_ : FitFused(kernel, geometry);
    }
    // clang-format on
  }

  absl::StatusOr<std::unique_ptr<Program>> Compile(const ir::Kernel& kernel,
                                                   const Schedule& schedule) override {
    if (kernel.skeleton == ir::Skeleton::kCustom) {
      return absl::FailedPreconditionError("a custom kernel needs a CUDA GPU, but is on the CPU");
    }
    if (NeedsConversion(kernel)) return CompileConverted(*this, kernel, schedule);
    using enum ir::Skeleton;
    // clang-format off
    switch (kernel.skeleton) {
      case kMatmul: return CompileMatmul(kernel.operands[0].dtype);
      case kAttention: return CompileAttention(kernel.operands[0].dtype);
      case kConvolution: return CompileConvolution(kernel.operands[0].dtype);
      case kGates: return CompileGates(kernel);
      case kCircuit: return CompileCircuit(kernel);
      case kGrid: return CompileGrid();
      case kBytes: return CompileBytes();
      case kPooling: return CompilePooling(kernel);
      case kTopK: return CompileTopK(kernel.operands[0].dtype);
      case kScan: return CompileScan(kernel);
      case kSort:
      case kArgSort: return CompileSort(kernel);
      case kScatterAdd: return CompileScatterAdd(kernel.operands[0].dtype);
      case kNonzero: return CompileNonzero();
      case kRoutine: return CompileRoutine(kernel);
      default: return CompileFused(kernel, schedule);
    }
    // clang-format on
  }

  std::unique_ptr<Stream> CreateStream(Purpose /*purpose*/) override {
    return std::make_unique<CpuStream>(pool_);
  }

 private:
  std::shared_ptr<const Schedule> WithScratch(int64_t bytes) const {
    if (bytes == 0) return schedule_;
    auto schedule = std::make_shared<Schedule>();
    schedule->scratch_bytes = bytes;
    schedule->bytes = sizeof(Schedule);
    return schedule;
  }

  ThreadPool& pool_;
  DeviceInfo info_;
  const std::shared_ptr<const Schedule> schedule_ = std::make_shared<Schedule>();
};

}  // namespace

std::unique_ptr<Device> CreateDevice(ThreadPool& pool) { return std::make_unique<CpuDevice>(pool); }

}  // namespace tensord::kernels::cpu
