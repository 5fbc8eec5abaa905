#pragma once

#include <array>
#include <atomic>

#include <memory>
#include <mutex>
#include <vector>

#include "kernels/cuda/copier.h"
#include "kernels/cuda/replay.h"
#include "kernels/cuda/watcher.h"
#include "kernels/device.h"

namespace tensord::kernels::cuda {

// A kernel as the CUDA device compiles it.
struct CudaProgram final : Program {
  int64_t bytes() const override { return sizeof(*this) + (module ? module->bytes() : 0); }

  // Null where the library does the work.
  std::unique_ptr<Module> module;
  std::vector<ir::Operand> operands;
  ir::DType output;
  bool shares_launches = false;
  bool is_custom = false;
};

// One GPU's streams, and what they share. Thread-safe; it outlives them.
class Streams {
 public:
  Streams(Context& context, Copier& copier) : context_(context), copier_(copier) {}

  std::unique_ptr<Stream> Create(Purpose purpose);

  const Replayer& replayer() const { return replayer_; }
  int64_t products() const { return products_; }

 private:
  class CudaStream;

  struct Handle {
    Owned<CUstream> stream{driver().cuStreamDestroy};
    const uint64_t identity = NewIdentity();
  };

  absl::StatusOr<std::unique_ptr<Handle>> Borrow(Purpose purpose);
  void Return(Purpose purpose, std::unique_ptr<Handle> handle);

  Context& context_;
  Copier& copier_;
  Replayer replayer_;
  std::atomic<int64_t> products_ = 0;

  std::mutex mutex_;
  // By purpose. The driver's streams are reused, since every transfer and every call with no
  // session takes one, and since graphs belong to them.
  std::array<std::vector<std::unique_ptr<Handle>>, 3> spares_;
  // Last, so that it has seen all work end before the rest goes.
  Watcher watcher_{context_};
};

}  // namespace tensord::kernels::cuda
