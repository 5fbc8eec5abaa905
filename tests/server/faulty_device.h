#pragma once

#include <memory>

#include "kernels/cpu/device.h"

namespace tensord::test {

// The CPU device, with allocations that a test can count and refuse, and writes and fences that it
// can fail.
class FaultyDevice final : public kernels::Device {
 public:
  explicit FaultyDevice(kernels::ThreadPool& pool) : real_(kernels::cpu::CreateDevice(pool)) {}

  const kernels::DeviceInfo& info() const override { return real_->info(); }

  absl::StatusOr<std::unique_ptr<kernels::Memory>> Allocate(int64_t bytes) override {
    ++allocations;
    if (refusals_left > 0) {
      --refusals_left;
      return absl::ResourceExhaustedError("refused");
    }
    return real_->Allocate(bytes);
  }

  std::shared_ptr<const kernels::Schedule> Fit(const ir::Kernel& kernel,
                                               const kernels::Geometry& geometry) override {
    return real_->Fit(kernel, geometry);
  }

  absl::StatusOr<std::unique_ptr<kernels::Program>> Compile(
      const ir::Kernel& kernel, const kernels::Schedule& schedule) override {
    return real_->Compile(kernel, schedule);
  }

  std::unique_ptr<kernels::Stream> CreateStream(kernels::Purpose purpose) override {
    return std::make_unique<Stream>(real_->CreateStream(purpose), *this);
  }

  int allocations = 0;
  int refusals_left = 0;
  absl::Status write_status;
  absl::Status fence_status;

 private:
  class Stream final : public kernels::Stream {
   public:
    Stream(std::unique_ptr<kernels::Stream> real, const FaultyDevice& device)
        : real_(std::move(real)), device_(device) {}

    absl::Status Write(std::span<const kernels::Outbound> pieces) override {
      return device_.write_status.ok() ? real_->Write(pieces) : device_.write_status;
    }
    absl::Status Read(std::span<const kernels::Inbound> pieces) override {
      return real_->Read(pieces);
    }
    absl::Status Copy(kernels::MemoryRange from, kernels::MemoryRange to, int64_t bytes) override {
      return real_->Copy(from, to, bytes);
    }
    absl::Status Launch(const kernels::Program& program, const kernels::LaunchArgs& args) override {
      return real_->Launch(program, args);
    }
    absl::Status LaunchTogether(const kernels::Program& program,
                                std::span<const kernels::LaunchArgs> launches) override {
      return real_->LaunchTogether(program, launches);
    }
    kernels::Fence Submit() override { return kernels::Fence(device_.fence_status); }

   private:
    std::unique_ptr<kernels::Stream> real_;
    const FaultyDevice& device_;
  };

  std::unique_ptr<kernels::Device> real_;
};

}  // namespace tensord::test
