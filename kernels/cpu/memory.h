#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/device.h"

namespace tensord::kernels::cpu {

class HostMemory final : public Memory {
 public:
  // Null if the system has no room.
  static std::unique_ptr<HostMemory> Allocate(int64_t bytes);

  HostMemory(std::byte* data, int64_t bytes) : data_(data), bytes_(bytes) {}
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory() override;

  std::byte* host_address() const override { return data_; }

 private:
  std::byte* data_;
  int64_t bytes_;
};

inline std::byte* Data(Memory& memory) { return memory.host_address(); }

// The argument's first element.
template <typename T>
T* Elements(const Argument& argument) {
  return reinterpret_cast<T*>(Data(*argument.memory)) + argument.offset;
}

}  // namespace tensord::kernels::cpu
