#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "kernels/cuda/driver.h"
#include "kernels/fence.h"

namespace tensord::kernels::cuda {

// One GPU's primary context, and whether it still works. Thread-safe.
class Context {
 public:
  struct Properties {
    // Such as "cuda:0" and "NVIDIA H100 80GB HBM3".
    std::string name;
    std::string model;
    // 90 for sm_90.
    int architecture = 0;
    int multiprocessors = 0;
    // The most that a block can be allowed.
    int shared_bytes = 0;
  };

  // Fails for a GPU that the back end cannot use.
  static absl::StatusOr<std::unique_ptr<Context>> Open(int ordinal);
  ~Context();

  // Makes it this thread's. Whatever may be called from any thread starts with this.
  void Enter() const { driver().cuCtxSetCurrent.raw(context_); }

  // Returns the status. If that is DATA_LOSS, the device is lost, and it names the first cause.
  absl::Status Note(const absl::Status& status);
  const Fence& lost() const { return lost_; }

  CUdevice device() const { return device_; }
  CUcontext handle() const { return context_; }
  const Properties& properties() const { return properties_; }

 private:
  Context(CUdevice device, CUcontext context, Properties properties)
      : device_(device), context_(context), properties_(std::move(properties)) {}

  const CUdevice device_;
  const CUcontext context_;
  const Properties properties_;
  const Fence lost_ = Fence::Pending();
  std::atomic_flag losing_;
};

// A number that no other call in this process returns. Unlike an address, it is never reused.
uint64_t NewIdentity();

}  // namespace tensord::kernels::cuda
