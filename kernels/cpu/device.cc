#include "kernels/cpu/device.h"

#include <fmt/format.h>
#include <hwy/highway.h>

#include <algorithm>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

class CpuStream final : public Stream {
 public:
  explicit CpuStream(ThreadPool& pool) : pool_(pool) {}

  absl::Status Write(std::span<const std::byte> from, MemoryRange to) override {
    std::ranges::copy(from, Data(to.memory) + to.offset_bytes);
    return absl::OkStatus();
  }

  absl::Status Read(MemoryRange from, std::span<std::byte> to) override {
    std::copy_n(Data(from.memory) + from.offset_bytes, to.size(), to.data());
    return absl::OkStatus();
  }

  absl::Status Launch(const Program& program, const LaunchArgs& args) override {
    Crew crew(pool_, args.interruption);
    static_cast<const CpuProgram&>(program).Run(args, crew);
    return crew.status();
  }

  Fence Submit() override { return Fence(absl::OkStatus); }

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

  absl::StatusOr<std::unique_ptr<Program>> Compile(const ir::Kernel& kernel) override {
    if (kernel.skeleton == ir::Skeleton::kMatmul) return CompileMatmul(kernel.operands[0].dtype);
    if (kernel.skeleton == ir::Skeleton::kTopK) return CompileTopK(kernel.operands[0].dtype);
    return CompileFused(kernel);
  }

  std::unique_ptr<Stream> CreateStream() override { return std::make_unique<CpuStream>(pool_); }

 private:
  ThreadPool& pool_;
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> CreateDevice(ThreadPool& pool) { return std::make_unique<CpuDevice>(pool); }

}  // namespace tensord::kernels::cpu
