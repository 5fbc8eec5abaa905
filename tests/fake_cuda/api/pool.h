#pragma once

#include <cstdint>
#include <memory>

namespace fake_cuda {

// Only the accounts of a memory pool: addresses come from the AddressSpace.
struct Pool {
  // What a synchronization does to the pools of a GPU.
  static void ReleaseExcess(int device);

  void TrimTo(uint64_t bytes);

  // Or kHost.
  int device;
  // Allocated, or freed by an operation that has yet to run.
  uint64_t used = 0;
  // Taken from the GPU. Never less than `used`.
  uint64_t reserved = 0;
  uint64_t release_threshold = 0;
  // As Allocation::reach.
  std::shared_ptr<uint64_t> reach = std::make_shared<uint64_t>();
};

}  // namespace fake_cuda
