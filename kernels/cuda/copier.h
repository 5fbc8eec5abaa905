#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/compiler.h"
#include "kernels/cuda/staging.h"

namespace tensord::kernels::cuda {

// The pinned memory that a stream's copies are using, and what is to be taken out of it.
class Shipment {
 public:
  // Once those copies are done: delivers what was read.
  void Deliver() const;

 private:
  friend class Copier;

  struct Delivery {
    const std::byte* from;
    std::span<std::byte> to;
  };

  std::vector<std::shared_ptr<const StagingRing::Block>> blocks_;
  std::vector<Delivery> deliveries_;
};

// Copies between the host and one GPU, through the staging ring. A copy costs microseconds however
// small, so scattered pieces cross the bus as one, and a kernel moves them on the device. If the
// driver refuses that kernel, they cross one by one. What the ring has no room for is left to the
// driver, which makes the caller wait. Thread-safe; the context must be current.
class Copier {
 public:
  absl::Status Start(Allocator& allocator, Compiler& compiler);

  absl::Status Write(std::span<const Outbound> pieces, CUstream stream, Shipment& shipment);
  absl::Status Read(std::span<const Inbound> pieces, CUstream stream, Shipment& shipment);

 private:
  struct Move;
  template <typename Byte>
  struct Parcel;

  absl::Status Write(const Parcel<const std::byte>& parcel, CUstream stream, Shipment& shipment);
  absl::Status Read(const Parcel<std::byte>& parcel, CUstream stream, Shipment& shipment);
  std::shared_ptr<const StagingRing::Block> Stage(int64_t bytes, Shipment& shipment);
  absl::Status Launch(std::span<const Move> moves, CUstream stream) const;

  StagingRing ring_;
  std::unique_ptr<Module> mover_;
};

}  // namespace tensord::kernels::cuda
