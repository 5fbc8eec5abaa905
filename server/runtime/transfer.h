// Moving tensors between the host and a device, in chunks. Each transfer has a stream of its
// own, so it overlaps with batches and with the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "server/runtime/machine.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

// Kernels count on a boolean being 0 or 1.
void NormalizeBooleans(std::span<std::byte> bytes);

// The streams of one transfer: on the tensor's accelerator, on the host, or by turns on both.
class Route {
 public:
  struct Part {
    int64_t first_byte;
    std::span<std::byte> to;
  };

  Route(Machine& machine, std::shared_ptr<Account> account, kernels::Purpose purpose)
      : machine_(&machine), account_(std::move(account)), purpose_(purpose) {}

  // Each holds the block until its fence.
  kernels::Fence Write(const Buffer& buffer, BlockPtr block, int64_t first_byte,
                       std::span<const std::span<const std::byte>> parts);
  kernels::Fence Read(const Buffer& buffer, std::span<const Part> parts);
  Account& account() const { return *account_; }

 private:
  kernels::Stream& StreamFor(const Buffer& buffer, const Block& block);

  Machine* machine_;
  std::shared_ptr<Account> account_;
  kernels::Purpose purpose_;
  std::unique_ptr<kernels::Stream> on_host_;
  std::unique_ptr<kernels::Stream> on_accelerator_;
};

// A tensor that is being filled. It may be spilled meanwhile, like any other. Its last fence must
// have passed before it is dropped.
class TensorWriter {
 public:
  static absl::StatusOr<TensorWriter> Start(Machine& machine, graph::DeviceId device,
                                            const std::shared_ptr<Account>& account,
                                            const ir::TensorType& type);

  int64_t bytes_written() const { return written_; }
  int64_t bytes_left() const { return tensor_.type.bytes() - written_; }
  // The next bytes, which may be reused as soon as this returns.
  absl::StatusOr<kernels::Fence> Append(std::span<const std::span<const std::byte>> parts);
  // Fails unless every byte has come.
  absl::StatusOr<Tensor> Finish() &&;

 private:
  TensorWriter(Route route, Tensor tensor) : route_(std::move(route)), tensor_(std::move(tensor)) {}

  kernels::Fence Store(int64_t first_byte, std::span<const std::span<const std::byte>> parts);
  absl::Status WrongSize(int64_t bytes) const;

  Route route_;
  Tensor tensor_;
  int64_t written_ = 0;
};

// Keeps a tensor as it is while it is read. Its last fence must have passed before it is dropped.
class TensorReader {
 public:
  TensorReader(Machine& machine, std::shared_ptr<Account> account, Tensor tensor)
      : route_(machine, std::move(account), kernels::Purpose::kDownload),
        tensor_(std::move(tensor)) {}

  int64_t bytes_left() const { return tensor_.type.bytes() - read_; }
  void Skip(int64_t bytes) { read_ += bytes; }
  // The next bytes, in row-major order. They are there once the fence succeeds. Unless the tensor
  // is dense, this is slow and takes whole elements.
  kernels::Fence Read(std::span<std::byte> to);

 private:
  kernels::Fence Gather(int64_t first, std::span<std::byte> to);

  Route route_;
  Tensor tensor_;
  int64_t read_ = 0;
};

}  // namespace tensord::runtime
