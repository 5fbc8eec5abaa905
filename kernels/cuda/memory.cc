#include "kernels/cuda/memory.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace tensord::kernels::cuda {
namespace {

// The host's limit counts the pinned memory that is handed out, so little more may stay pinned.
constexpr cuuint64_t kKeptPinnedBytes = 256 << 20;

}  // namespace

absl::Status Pool::Start(CUmemLocation location, cuuint64_t kept_bytes) {
  const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = location};
  TENSORD_TRY(driver().cuMemPoolCreate(pool_.out(), &properties));
  TENSORD_TRY(
      driver().cuMemPoolSetAttribute(*pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes));
  return driver().cuStreamCreate(stream_.out(), CU_STREAM_NON_BLOCKING);
}

absl::Status Pool::ShareWith(CUdevice device) const {
  const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return driver().cuMemPoolSetAccess(*pool_, &access, 1);
}

absl::Status Pool::Take(CUdeviceptr& address, int64_t bytes) const {
  const Driver& cu = driver();
  absl::Status status = cu.cuMemAllocFromPoolAsync(&address, bytes, *pool_, *stream_);
  if (absl::IsResourceExhausted(status)) {
    TENSORD_TRY(Trim());
    status = cu.cuMemAllocFromPoolAsync(&address, bytes, *pool_, *stream_);
  }
  // The address is valid only in this stream's order until the host has seen the allocation done.
  return status.ok() ? cu.cuStreamSynchronize(*stream_) : status;
}

void Pool::Free(CUdeviceptr address) const { driver().cuMemFreeAsync.raw(address, *stream_); }

absl::Status Pool::Settle() const { return driver().cuStreamSynchronize(*stream_); }

absl::Status Pool::Trim() const {
  TENSORD_TRY(Settle());
  return driver().cuMemPoolTrimTo(*pool_, 0);
}

absl::Status Allocator::Start() {
  // Mapping memory is slow, so the pool keeps all that it has.
  TENSORD_TRY(device_pool_.Start({CU_MEM_LOCATION_TYPE_DEVICE, context_.device()}, UINT64_MAX));
  if (const absl::Status status = StartHostPool(); !status.ok()) {
    host_pool_.reset();
    spdlog::info("freeing what {} has spilled will wait for its kernels: {}",
                 context_.properties().name, std::string(status.message()));
  }
  return absl::OkStatus();
}

absl::Status Allocator::StartHostPool() {
  const Driver& cu = driver();
  int count = 0;
  TENSORD_TRY(cu.cuDeviceGetCount(&count));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    int supported = 0;
    TENSORD_TRY(cu.cuDeviceGet(&device, ordinal));
    // Without the support a pool can still be made, but copies refuse its memory.
    TENSORD_TRY(cu.cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED,
                                        device));
    if (supported == 0) return absl::UnimplementedError("the driver has no pools of host memory");
    if (!host_pool_) {
      TENSORD_TRY(host_pool_.emplace().Start({CU_MEM_LOCATION_TYPE_HOST, 0}, kKeptPinnedBytes));
    }
    TENSORD_TRY(host_pool_->ShareWith(device));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Memory>> Allocator::Allocate(int64_t bytes) {
  context_.Enter();
  CUdeviceptr address = 0;
  TENSORD_TRY(context_.Note(device_pool_.Take(address, std::max<int64_t>(bytes, 1))));
  return std::make_unique<CudaMemory>(*this, address, /*pinned=*/false);
}

absl::StatusOr<std::unique_ptr<Memory>> Allocator::AllocatePinned(int64_t bytes) {
  context_.Enter();
  bytes = std::max<int64_t>(bytes, 1);
  CUdeviceptr address = 0;
  if (host_pool_) {
    TENSORD_TRY(context_.Note(host_pool_->Take(address, bytes)));
  } else {
    void* host = nullptr;
    TENSORD_TRY(context_.Note(driver().cuMemHostAlloc(&host, bytes, CU_MEMHOSTALLOC_PORTABLE)));
    address = std::bit_cast<CUdeviceptr>(host);
  }
  return std::make_unique<CudaMemory>(*this, address, /*pinned=*/true);
}

void Allocator::Free(CUdeviceptr address, bool pinned) {
  context_.Enter();
  if (!pinned) {
    device_pool_.Free(address);
  } else if (host_pool_) {
    host_pool_->Free(address);
    host_pool_->Settle().IgnoreError();
  } else {
    driver().cuMemFreeHost.raw(std::bit_cast<void*>(address));
  }
}

absl::Status Allocator::Trim() {
  context_.Enter();
  if (host_pool_) TENSORD_TRY(host_pool_->Trim());
  return device_pool_.Trim();
}

}  // namespace tensord::kernels::cuda
