#include "server/runtime/transfer.h"

#include <algorithm>
#include <vector>

#include "server/graph/error.h"

namespace tensord::runtime {

absl::StatusOr<TensorWriter> TensorWriter::Start(Lane& lane, const ir::TensorType& type) {
  auto buffer = lane.engine.pool().Allocate(type.bytes(), lane.account);
  if (!buffer.ok()) return buffer.status();
  return TensorWriter(lane, {type, ir::DenseStrides(type.shape), {*std::move(buffer)}});
}

absl::Status TensorWriter::Append(std::span<const std::byte> bytes) {
  const int64_t start = written_;
  if (std::ssize(bytes) > tensor_.type.bytes() - start) return WrongSize(start + std::ssize(bytes));
  // Kernels count on a boolean being 0 or 1.
  std::vector<std::byte> booleans;
  if (tensor_.type.dtype == ir::DType::kBool) {
    booleans.resize(bytes.size());
    std::ranges::transform(bytes, booleans.begin(),
                           [](std::byte byte) { return std::min(byte, std::byte{1}); });
    bytes = booleans;
  }
  written_ += std::ssize(bytes);
  lane_->account->Add(Counter::kBytesToDevice, std::ssize(bytes));
  return lane_->stream->Write(bytes, {tensor_.storage.buffer->memory(), start});
}

absl::StatusOr<Tensor> TensorWriter::Finish() && {
  if (written_ != tensor_.type.bytes()) return WrongSize(written_);
  return std::move(tensor_);
}

absl::Status TensorWriter::WrongSize(int64_t bytes) const {
  return graph::MakeError(graph::ErrorKind::kValue,
                          fmt::format("{} takes {} bytes, but {} came", ir::ToString(tensor_.type),
                                      tensor_.type.bytes(), bytes));
}

absl::Status ReadTensor(Lane& lane, const Tensor& tensor, int64_t first_byte,
                        std::span<std::byte> to) {
  if (to.empty()) return absl::OkStatus();
  lane.account->Add(Counter::kBytesFromDevice, std::ssize(to));
  const int64_t start = tensor.storage.offset * SizeOf(tensor.type.dtype) + first_byte;
  return lane.stream->Read({tensor.storage.buffer->memory(), start}, to);
}

}  // namespace tensord::runtime
