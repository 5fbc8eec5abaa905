// What a back end implements. Pooling, caching and accounting are written once, above this.
//
// A call that meets a fault from which the device cannot recover returns DATA_LOSS.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/fence.h"
#include "kernels/ir/gaps.h"
#include "kernels/ir/kernel.h"
#include "kernels/ir/layout.h"

namespace tensord::kernels {

// Device memory, with unspecified contents at first. Destroying it frees it.
class Memory {
 public:
  virtual ~Memory() = default;

  // Null unless the host can read and write it in place.
  virtual std::byte* host_address() const { return nullptr; }
};

// Where one of a kernel's operands, or its output, lies in a launch.
struct Argument {
  // One for each axis of the launch; 0 along the columns of what is per row. Null for a scalar or
  // an error slot.
  const ir::Strides* strides = nullptr;
  int64_t index_stride = 0;

  // The rest is known only at the launch.
  Memory* memory = nullptr;
  // In elements, like the strides.
  int64_t offset = 0;
  // The bytes of a Source::kScalar.
  uint64_t scalar = 0;
};

// What a kernel runs over. The output is never empty. It overlaps an operand only where both are
// read and written at the same element, with the same element size.
struct Geometry {
  const ir::Shape& shape;
  // How many leading axes are row axes.
  int row_rank;
  std::span<const Argument> operands;
  Argument output;
  int64_t k;
  // Of a special kernel.
  std::span<const int64_t> parameters = {};
};

// How a device divides a kernel's work over one geometry. Immutable.
struct Schedule {
  virtual ~Schedule() = default;

  // Equal kernels with equal variants share a program. It holds structure, never a size.
  std::string variant;
  // What a launch needs for itself.
  int64_t scratch_bytes = 0;
  // Roughly what a cache pays to keep it.
  int64_t bytes = 0;
};

// A compiled kernel. Immutable, so any number of streams may launch it at once.
class Program {
 public:
  virtual ~Program() = default;

  // Roughly what a cache pays to keep it.
  virtual int64_t bytes() const = 0;
};

// Says why a launch should give up, if it should. Any thread may ask, until Launch returns.
using Interruption = absl::FunctionRef<absl::Status()>;

struct LaunchArgs : Geometry {
  const Schedule& schedule;
  // At least the schedule's `scratch_bytes`; null if those are 0.
  Memory* scratch;
  // A device may ignore it. A launch that gives up leaves its output partly written.
  Interruption interruption;
  // It is not held back. If the device refuses it, that is this call's error alone: what the output
  // held is still there, and the stream goes on.
  bool at_once = false;
  // Roughly its number of scalar operations.
  double work = 0;
};

struct MemoryRange {
  Memory& memory;
  int64_t offset_bytes = 0;
};

// Bytes of the host, and their place on a device.
template <typename Byte>
struct Piece {
  std::span<Byte> host;
  MemoryRange device;
};
using Outbound = Piece<const std::byte>;
using Inbound = Piece<std::byte>;

// An ordered queue of work on one device. Use it from one thread at a time. Calls may return
// before the work is done, so memory, programs and schedules must outlive the next fence.
class Stream {
 public:
  virtual ~Stream() = default;

  // Small pieces cross the bus together. The host's bytes may be reused as soon as this returns.
  virtual absl::Status Write(std::span<const Outbound> pieces) = 0;
  // The host's bytes must outlive the next fence, and are filled once that fence succeeds.
  virtual absl::Status Read(std::span<const Inbound> pieces) = 0;
  // One side is on this device, which Reaches the other. No other stream may still be writing
  // `from`.
  virtual absl::Status Copy(MemoryRange from, MemoryRange to, int64_t bytes) = 0;
  virtual absl::Status Launch(const Program& program, const LaunchArgs& args) = 0;
  // For a skeleton that shares launches. None reads what another writes, and all have one scratch
  // memory, of the most bytes that any needs.
  virtual absl::Status LaunchTogether(const Program& program,
                                      std::span<const LaunchArgs> launches) = 0;
  // Starts the queued work. If the fence fails, any part of that work may be undone.
  virtual Fence Submit() = 0;
};

enum class Purpose : uint8_t { kCompute, kUpload, kDownload };

struct DeviceInfo {
  // As flags and plans spell it, such as "cuda:0" or "cpu".
  std::string name;
  std::string description;
  // Its work runs beside the host's, and compiling for it is slow. Otherwise every call has done
  // its work when it returns.
  bool is_accelerator = false;
  // It takes 16-bit floats in a Skeleton::kMatmul.
  bool multiplies_halves = false;
  // What was free when it was opened; 0 if its memory is the host's.
  int64_t memory_bytes = 0;
  // That memory is carved out of the host's, as an integrated GPU's is.
  bool borrows_memory = false;
  // The most that one call of Allocate can ever give.
  int64_t largest_allocation = std::numeric_limits<int64_t>::max();
  // It is never asked to fit or compile a kernel that these rule out.
  ir::Gaps gaps;
};

// Thread-safe. It outlives everything that it hands out.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  // Aligned to at least 64 bytes. RESOURCE_EXHAUSTED if the device has no room.
  virtual absl::StatusOr<std::unique_ptr<Memory>> Allocate(int64_t bytes) = 0;
  // The same for memory of the host, which it copies to and from at full speed while the host goes
  // on. Slow.
  virtual absl::StatusOr<std::unique_ptr<Memory>> AllocatePinned(int64_t /*bytes*/) {
    return absl::UnimplementedError("the device has no pinned memory");
  }
  // Whether its streams can Copy to and from this memory, which may be any device's.
  virtual bool Reaches(const Memory& /*memory*/) const { return false; }
  // Quick. It sees the arguments' strides alone.
  virtual std::shared_ptr<const Schedule> Fit(const ir::Kernel& kernel,
                                              const Geometry& geometry) = 0;
  virtual absl::StatusOr<std::unique_ptr<Program>> Compile(const ir::Kernel& kernel,
                                                           const Schedule& schedule) = 0;
  virtual std::unique_ptr<Stream> CreateStream(Purpose purpose) = 0;

  // Gives the system what the device has kept of the memory that was freed.
  virtual void Trim() {}
  // Passes, with the cause, if the device ever fails for good.
  virtual Fence lost() const { return Fence::Pending(); }
  // Counters of the back end's own, by name.
  virtual std::map<std::string, int64_t> stats() const { return {}; }
};

// What `lost` passes with.
absl::Status DeviceLost(std::string_view name, const absl::Status& cause);

// Opening a GPU takes some of its memory, so a back end offers each and opens none unasked.
struct DeviceOffer {
  // The best first.
  enum class Grade : uint8_t { kDiscrete, kIntegrated, kSoftware };

  std::function<absl::StatusOr<std::unique_ptr<Device>>()> open;
  Grade grade = Grade::kDiscrete;
};

}  // namespace tensord::kernels
