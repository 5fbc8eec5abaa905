// Moving dense tensors between the host and a device, in pieces of any size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "server/runtime/execution.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

// A tensor that is being filled. Dropping it frees the memory. The lane must outlive it.
class TensorWriter {
 public:
  static absl::StatusOr<TensorWriter> Start(Lane& lane, const ir::TensorType& type);

  absl::Status Append(std::span<const std::byte> bytes);
  // Fails unless every byte has come. The tensor is ready after the lane's next fence.
  absl::StatusOr<Tensor> Finish() &&;

 private:
  TensorWriter(Lane& lane, Tensor tensor) : lane_(&lane), tensor_(std::move(tensor)) {}

  absl::Status WrongSize(int64_t bytes) const;

  Lane* lane_;
  Tensor tensor_;
  int64_t written_ = 0;
};

// Queues a read of part of a dense tensor. `to` is filled after the lane's next fence.
absl::Status ReadTensor(Lane& lane, const Tensor& tensor, int64_t first_byte,
                        std::span<std::byte> to);

}  // namespace tensord::runtime
