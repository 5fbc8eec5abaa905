// Allocating and freeing.
#include "tests/fake_cuda/api/pool.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "tests/fake_cuda/api/call.h"
#include "tests/fake_cuda/api/stream.h"
#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/machine/memory.h"

namespace fake_cuda {
namespace {

Registry<CUmemoryPool, Pool> pools("pool");
// A destroyed pool lives on until its allocations are freed.
auto& every_pool = *new std::vector<std::weak_ptr<Pool>>;
auto& pool_of_address = *new std::map<CUdeviceptr, std::shared_ptr<Pool>>;

std::vector<std::shared_ptr<Pool>> PoolsOf(int device) {
  std::vector<std::shared_ptr<Pool>> found;
  for (const auto& weak : every_pool) {
    if (auto pool = weak.lock(); pool && pool->device == device) found.push_back(std::move(pool));
  }
  return found;
}

uint64_t FreeBytes(int device) {
  uint64_t bytes = settings().memory_bytes;
  for (const auto& pool : PoolsOf(device)) bytes -= pool->reserved;
  return bytes;
}

void RequireFinished(const std::vector<Use>& uses, const Clock& before_free) {
  for (const Use& use : uses) {
    Require(before_free.Includes(use.moment), CUDA_ERROR_ILLEGAL_ADDRESS,
            "use after free: nothing orders {} on stream {} before this free", use.work->name,
            use.stream);
  }
}

void TraceBytes(std::string_view call, int stream, uint64_t bytes) {
  Trace(call,
        {{"device", CurrentDevice()}, {"stream", stream}, {"bytes", static_cast<int64_t>(bytes)}});
}

bool HasRoom(const Pool& pool, uint64_t bytes) {
  if (pool.device == kHost) return !Injects("out-of-pinned-memory");
  return !Injects("out-of-memory") && bytes <= pool.reserved - pool.used + FreeBytes(pool.device);
}

std::shared_ptr<Allocation> Allocate(uint64_t bytes, int device,
                                     std::shared_ptr<const uint64_t> reach) {
  auto allocation = AddressSpace::Get().Allocate(bytes, device);
  allocation->reach = std::move(reach);
  return allocation;
}

}  // namespace

void Pool::TrimTo(uint64_t bytes) { reserved = std::clamp(bytes, used, reserved); }

void Pool::ReleaseExcess(int device) {
  for (const auto& pool : PoolsOf(device)) pool->TrimTo(pool->release_threshold);
}

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return Do(__func__, Needs::kContext, [&] {
    Required(free) = FreeBytes(CurrentDevice());
    Required(total) = settings().memory_bytes;
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* handle, const CUmemPoolProps* properties) {
  return Do(__func__, Needs::kInit, [&] {
    const CUmemLocation location = Required(properties).location;
    const bool on_host = location.type == CU_MEM_LOCATION_TYPE_HOST && settings().host_pools;
    Require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                (on_host || location.type == CU_MEM_LOCATION_TYPE_DEVICE),
            CUDA_ERROR_INVALID_VALUE, "a pool needs the type PINNED and a supported location");
    Require(std::ranges::all_of(properties->reserved, [](auto byte) { return byte == 0; }),
            CUDA_ERROR_INVALID_VALUE, "the reserved bytes must be 0");
    Require(properties->maxSize == 0, CUDA_ERROR_NOT_SUPPORTED, "maxSize is not emulated");
    if (!on_host) RequireDevice(location.id);
    Required(handle) = pools.Add(Pool{on_host ? kHost : location.id});
    every_pool.push_back(pools.Share(*handle));
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return Do(__func__, Needs::kInit, [&] { pools.Remove(pool)->release_threshold = 0; });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return Do(__func__, Needs::kInit, [&] {
    Require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CUDA_ERROR_NOT_SUPPORTED,
            "attribute {} is not emulated", int{attribute});
    pools[pool].release_threshold = Required(static_cast<cuuint64_t*>(value));
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* map, size_t count) {
  return Do(__func__, Needs::kInit, [&] {
    for (const auto& [location, flags] : std::span(&Required(map), count)) {
      Require(pools[pool].device == kHost && location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                  flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
              CUDA_ERROR_NOT_SUPPORTED, "only a GPU's full access to a host pool is emulated");
      RequireDevice(location.id);
      *pools[pool].reach |= uint64_t{1} << location.id;
    }
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes) {
  return Do(__func__, Needs::kInit, [&] { pools[pool].TrimTo(bytes); });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool_handle,
                                 CUstream stream_handle) {
  return Call(__func__, Needs::kContext, [&] {
    const auto stream = Stream::FindUncaptured(stream_handle);
    const std::shared_ptr<Pool> pool = pools.Share(pool_handle);
    Require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
    if (!HasRoom(*pool, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    pool->used += bytes;
    pool->reserved = std::max(pool->reserved, pool->used);

    const auto allocation = Allocate(bytes, pool->device, pool->reach);
    allocation->allocated = stream->Submit({.name = "an allocation", .run = [](Footprint&) {}});
    if (pool->device == kHost) std::memset(allocation->range.data(), kPoison, bytes);
    Required(address) = allocation->range.begin;
    pool_of_address[*address] = pool;
    TraceBytes(pool->device == kHost ? "pin" : "allocate", stream->id, bytes);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream_handle) {
  return Do(__func__, Needs::kContext, [&] {
    const auto stream = Stream::FindUncaptured(stream_handle);
    auto owner = pool_of_address.extract(address);
    Require(!owner.empty(), CUDA_ERROR_INVALID_VALUE,
            "{:#x} is freed already, or is not the start of an allocation", address);
    const auto allocation = AddressSpace::Get().Find(Range::Of(address, 1), "free");
    stream->Submit({.name = "a free", .run = [allocation, pool = owner.mapped()](Footprint&) {
                      const std::lock_guard lock(GlobalMutex());
                      pool->used -= allocation->range.size();
                      AddressSpace::Get().Release(*allocation);
                    }});
    Require(stream->clock.Includes(allocation->allocated), kUndefined,
            "nothing orders this free after the stream that allocates");
    RequireFinished(allocation->copies, stream->clock);
    RequireFinished(allocation->uses, stream->clock);
    allocation->freed_after = stream->clock;
    TraceBytes(allocation->device == kHost ? "unpin" : "free", stream->id,
               allocation->range.size());
  });
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Require(bytes > 0 && flags < 8, CUDA_ERROR_INVALID_VALUE, "a size of 0, or unknown flags");
    if (Injects("out-of-pinned-memory")) return CUDA_ERROR_OUT_OF_MEMORY;
    const bool portable = (flags & CU_MEMHOSTALLOC_PORTABLE) != 0;
    const auto reach = std::make_shared<uint64_t>(portable ? UINT64_MAX : 1ULL << CurrentDevice());
    Required(address) = Allocate(bytes, kHost, reach)->range.data();
    TraceBytes("pin", 0, bytes);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* address) {
  return Do(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    const auto allocation = AddressSpace::Get().Find(Range::Of(address, 1), "free");
    Require(allocation->device == kHost && allocation->range.data() == address &&
                !pool_of_address.contains(allocation->range.begin),
            CUDA_ERROR_INVALID_VALUE, "the address is not one that cuMemHostAlloc gave");
    allocation->freed_after = Timeline::Get().observed();
    RequireFinished(allocation->copies, *allocation->freed_after);
    RequireFinished(allocation->uses, *allocation->freed_after);
    AddressSpace::Get().Release(*allocation);
    TraceBytes("unpin", 0, allocation->range.size());
  });
}

}  // extern "C"
}  // namespace fake_cuda
