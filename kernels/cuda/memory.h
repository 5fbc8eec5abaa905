#pragma once

#include <bit>
#include <memory>
#include <optional>

#include "kernels/cuda/context.h"
#include "kernels/device.h"

namespace tensord::kernels::cuda {

// One of the driver's stream-ordered pools. Its plain calls to allocate and free would wait for
// every client's kernels; the stream here carries nothing else, so it never waits. Thread-safe; the
// context must be current.
class Pool {
 public:
  // It holds on to what is freed, until it is trimmed, while it has at most `kept_bytes`.
  absl::Status Start(CUmemLocation location, cuuint64_t kept_bytes);
  absl::Status ShareWith(CUdevice device) const;

  // Any stream may use it at once. None may still be using it when it is freed.
  absl::Status Take(CUdeviceptr& address, int64_t bytes) const;
  void Free(CUdeviceptr address) const;
  // Frees hold their memory until the host has seen them complete.
  absl::Status Settle() const;
  absl::Status Trim() const;

 private:
  Owned<CUmemoryPool> pool_{driver().cuMemPoolDestroy};
  Owned<CUstream> stream_{driver().cuStreamDestroy};
};

// A GPU's memory, and pinned memory of the host that any GPU can reach. Thread-safe; it outlives
// its memory.
class Allocator {
 public:
  explicit Allocator(Context& context) : context_(context) {}

  absl::Status Start();
  absl::StatusOr<std::unique_ptr<Memory>> Allocate(int64_t bytes);
  absl::StatusOr<std::unique_ptr<Memory>> AllocatePinned(int64_t bytes);
  absl::Status Trim();

 private:
  friend class CudaMemory;

  absl::Status StartHostPool();
  void Free(CUdeviceptr address, bool pinned);

  Context& context_;
  Pool device_pool_;
  // Not every system has one.
  std::optional<Pool> host_pool_;
};

class CudaMemory final : public Memory {
 public:
  CudaMemory(Allocator& allocator, CUdeviceptr address, bool pinned)
      : allocator_(allocator), address_(address), pinned_(pinned) {}
  CudaMemory(const CudaMemory&) = delete;
  ~CudaMemory() override { allocator_.Free(address_, pinned_); }

  std::byte* host_address() const override {
    return pinned_ ? std::bit_cast<std::byte*>(address_) : nullptr;
  }
  CUdeviceptr address() const { return address_; }
  // Of the GPU that it is on; null if it is pinned.
  CUcontext context() const { return pinned_ ? nullptr : allocator_.context_.handle(); }

 private:
  Allocator& allocator_;
  const CUdeviceptr address_;
  const bool pinned_;
};

inline CUdeviceptr AddressOf(MemoryRange range) {
  return static_cast<const CudaMemory&>(range.memory).address() + range.offset_bytes;
}

}  // namespace tensord::kernels::cuda
