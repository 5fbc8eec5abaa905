// What a back end implements. Pooling, caching and accounting are written once, above this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/ir/kernel.h"
#include "kernels/ir/layout.h"

namespace tensord::kernels {

// Device memory, with unspecified contents at first. Destroying it frees it.
class Memory {
 public:
  virtual ~Memory() = default;
};

// A compiled kernel. Immutable, so any number of streams may launch it at once.
class Program {
 public:
  virtual ~Program() = default;

  // Roughly what a cache pays to keep it.
  virtual int64_t bytes() const = 0;
};

// Where one of a kernel's operands, or its output, lies in a launch.
struct Argument {
  Memory* memory = nullptr;
  // In elements, like the strides.
  int64_t offset = 0;
  // One for each axis of the launch; 0 along the columns of what is per row. Null for a scalar or
  // an error slot.
  const ir::Strides* strides = nullptr;
  int64_t index_stride = 0;
  // The bytes of a Source::kScalar.
  uint64_t scalar = 0;
};

// Says why a launch should give up, if it should. Any thread may ask, until Launch returns.
using Interruption = absl::FunctionRef<absl::Status()>;

// The output is never empty. It overlaps an operand only where both are read and written at the
// same element, with the same element size.
struct LaunchArgs {
  const ir::Shape& shape;
  // How many leading axes are row axes.
  int row_rank;
  std::span<const Argument> operands;
  Argument output;
  int64_t k;
  // A device may ignore it. A launch that gives up leaves its output partly written.
  Interruption interruption;
};

struct MemoryRange {
  Memory& memory;
  int64_t offset_bytes = 0;
};

// The end of some queued work.
class Fence {
 public:
  explicit Fence(std::function<absl::Status()> wait) : wait_(std::move(wait)) {}

  absl::Status Wait() const { return wait_(); }

 private:
  std::function<absl::Status()> wait_;
};

// An ordered queue of work on one device. Use it from one thread at a time. Calls may return
// before the work is done, so memory must outlive the next fence.
class Stream {
 public:
  virtual ~Stream() = default;

  // `from` may be reused as soon as this returns.
  virtual absl::Status Write(std::span<const std::byte> from, MemoryRange to) = 0;
  // `to` must outlive the next fence, and is filled once that fence succeeds.
  virtual absl::Status Read(MemoryRange from, std::span<std::byte> to) = 0;
  virtual absl::Status Launch(const Program& program, const LaunchArgs& args) = 0;
  // Starts the queued work. The fence reports the first failure in it.
  virtual Fence Submit() = 0;
};

struct DeviceInfo {
  // As flags and plans spell it, such as "cpu".
  std::string name;
  std::string description;
};

// Thread-safe. It outlives everything that it hands out.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  // Aligned to at least 64 bytes. RESOURCE_EXHAUSTED if the device has no room.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Allocate(int64_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Program>> Compile(const ir::Kernel& kernel) = 0;
  virtual std::unique_ptr<Stream> CreateStream() = 0;
};

}  // namespace tensord::kernels
