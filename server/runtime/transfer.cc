#include "server/runtime/transfer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/graph/error.h"
#include "server/runtime/profile.h"

namespace tensord::runtime {
namespace {

// On an automatic device, a larger upload is likely to be for the accelerator.
constexpr int64_t kMostBytesKeptOnHost = 1 << 20;

// A fence after all that the stream has queued, which fails with `status` if that is an error.
kernels::Fence Submit(kernels::Stream& stream, BlockPtr used, absl::Status status) {
  const kernels::Fence submitted = stream.Submit();
  kernels::Fence done = kernels::Fence::Pending();
  submitted.Then([=, used = std::move(used)]() mutable {
    BufferPool& pool = used->pool();
    used.reset();
    pool.Stir();
    status.Update(submitted.status());
    done.Signal(std::move(status));
  });
  return done;
}

std::vector<std::byte> Joined(std::span<const std::span<const std::byte>> parts) {
  std::vector<std::byte> bytes;
  for (const auto part : parts) bytes.insert(bytes.end(), part.begin(), part.end());
  return bytes;
}

// Of the element with that row-major index.
int64_t OffsetOf(const Tensor& tensor, int64_t index) {
  int64_t offset = tensor.storage.offset;
  for (size_t axis = tensor.strides.size(); axis-- > 0; index /= tensor.type.shape[axis]) {
    offset += index % tensor.type.shape[axis] * tensor.strides[axis];
  }
  return offset;
}

}  // namespace

void NormalizeBooleans(std::span<std::byte> bytes) {
  for (std::byte& byte : bytes) byte = std::min(byte, std::byte{1});
}

kernels::Stream& Route::StreamFor(const Buffer& buffer, const Block& block) {
  std::unique_ptr<kernels::Stream>& stream = block.is_on_host() ? on_host_ : on_accelerator_;
  if (stream == nullptr) stream = machine_->HolderOf(buffer, block).device().CreateStream(purpose_);
  return *stream;
}

kernels::Fence Route::Write(const Buffer& buffer, BlockPtr block, int64_t first_byte,
                            std::span<const std::span<const std::byte>> parts) {
  std::vector<kernels::Outbound> pieces;
  int64_t end = first_byte;
  for (const std::span<const std::byte> part : parts) {
    pieces.push_back({part, {block->memory(), end}});
    end += std::ssize(part);
  }
  if (!block->is_on_host()) account_->AddCrossing(true, end - first_byte);
  kernels::Stream& stream = StreamFor(buffer, *block);
  const Clock::time_point start = Clock::now();
  kernels::Fence done = Submit(stream, std::move(block), stream.Write(pieces));
  ProfileCopy(*account_, done, "upload", end - first_byte, start);
  return done;
}

kernels::Fence Route::Read(const Buffer& buffer, std::span<const Part> parts) {
  BlockPtr block = buffer.AnyBlock();
  std::vector<kernels::Inbound> pieces;
  int64_t bytes = 0;
  for (const auto& [first_byte, to] : parts) {
    pieces.push_back({to, {block->memory(), first_byte}});
    bytes += std::ssize(to);
  }
  if (!block->is_on_host()) account_->AddCrossing(false, bytes);
  kernels::Stream& stream = StreamFor(buffer, *block);
  const Clock::time_point start = Clock::now();
  kernels::Fence done = Submit(stream, std::move(block), stream.Read(pieces));
  ProfileCopy(*account_, done, "download", bytes, start);
  return done;
}

absl::StatusOr<TensorWriter> TensorWriter::Start(Machine& machine, graph::DeviceId device,
                                                 const std::shared_ptr<Account>& account,
                                                 const ir::TensorType& type) {
  const bool prefers_host =
      machine.traits()[device].is_automatic && type.bytes() <= kMostBytesKeptOnHost;
  auto charge = Charge::Take(account, Counter::kLiveBytes, type.bytes());
  if (!charge.ok()) return charge.status();
  auto block = machine.Lodge(device, type.bytes(), prefers_host);
  if (!block.ok()) return block.status();
  Residency* residency = machine[device].residency();
  const Buffer::Origin origin = {residency, residency && (*block)->is_on_host() && !prefers_host};
  auto buffer = std::make_shared<Buffer>(Replica{*std::move(block)}, *std::move(charge), origin);
  return TensorWriter({machine, account, kernels::Purpose::kUpload},
                      {type, ir::DenseStrides(type.shape), {std::move(buffer)}, device});
}

absl::StatusOr<kernels::Fence> TensorWriter::Append(
    std::span<const std::span<const std::byte>> parts) {
  const int64_t start = written_;
  for (const std::span<const std::byte> part : parts) written_ += std::ssize(part);
  if (written_ > tensor_.type.bytes()) return WrongSize(written_);
  route_.account().Add(Counter::kBytesToDevice, written_ - start);
  if (tensor_.type.dtype != ir::DType::kBool) return Store(start, parts);

  std::vector<std::byte> booleans = Joined(parts);
  NormalizeBooleans(booleans);
  const std::span<const std::byte> whole = booleans;
  return Store(start, {&whole, 1});
}

kernels::Fence TensorWriter::Store(int64_t first_byte,
                                   std::span<const std::span<const std::byte>> parts) {
  Buffer& buffer = *tensor_.storage.buffer;
  if (buffer.residency() == nullptr) {
    return route_.Write(buffer, buffer.AnyBlock(), first_byte, parts);
  }
  kernels::Fence done = kernels::Fence::Pending();
  Replica target = buffer.residency()->Receive(buffer, done);
  if (target.is_whole()) {
    const kernels::Fence written = route_.Write(buffer, std::move(target.block), first_byte, parts);
    written.Then([=] { done.Signal(written.status()); });
    return done;
  }
  // It is on its way to the host, and these bytes must follow it.
  target.ready.Then([=, bytes = Joined(parts)] {
    if (target.is_whole()) {
      std::ranges::copy(bytes, target.block->memory().host_address() + first_byte);
    }
    done.Signal(target.ready.status());
  });
  return done;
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

kernels::Fence TensorReader::Read(std::span<std::byte> to) {
  const int64_t start = std::exchange(read_, read_ + std::ssize(to));
  route_.account().Add(Counter::kBytesFromDevice, std::ssize(to));
  if (!ir::IsDense(tensor_.type.shape, tensor_.strides)) {
    return Gather(start / SizeOf(tensor_.type.dtype), to);
  }
  const Route::Part part = {tensor_.first_byte() + start, to};
  return route_.Read(*tensor_.storage.buffer, {&part, 1});
}

// Reads the elements in the order in which they lie, so that neighbours make one part.
kernels::Fence TensorReader::Gather(int64_t first, std::span<std::byte> to) {
  const int64_t size = SizeOf(tensor_.type.dtype);
  // Each one's offset in the buffer, and in `to`.
  std::vector<std::pair<int64_t, int64_t>> elements;
  for (int64_t i = 0; i * size < std::ssize(to); ++i) {
    elements.emplace_back(OffsetOf(tensor_, first + i) * size, i * size);
  }
  std::ranges::sort(elements);
  const auto unordered = std::make_shared<std::vector<std::byte>>(to.size());
  std::vector<Route::Part> parts;
  for (size_t i = 0; i < elements.size(); ++i) {
    if (i == 0 || elements[i].first != elements[i - 1].first + size) {
      parts.push_back({elements[i].first, std::span(*unordered).subspan(i * size, 0)});
    }
    parts.back().to = {parts.back().to.data(), parts.back().to.size() + size};
  }
  const kernels::Fence read = route_.Read(*tensor_.storage.buffer, parts);
  kernels::Fence done = kernels::Fence::Pending();
  read.Then([=, elements = std::move(elements)] {
    for (size_t i = 0; i < elements.size(); ++i) {
      std::copy_n(unordered->data() + i * size, size, to.data() + elements[i].second);
    }
    done.Signal(read.status());
  });
  return done;
}

}  // namespace tensord::runtime
