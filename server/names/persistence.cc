#include "server/names/persistence.h"

#include <algorithm>
#include <utility>

namespace tensord::names {
namespace {

constexpr int64_t kPieceBytes = 1 << 20;

}  // namespace

absl::Status WriteStateFile(runtime::Session& session, const StateFileLayout& layout,
                            std::span<const runtime::Tensor> tensors, std::string_view program,
                            const kernels::Fence& cancelled, DraftFile& draft) {
  Sha256 checksum;
  auto end = static_cast<int64_t>(layout.start.size() + StateFileLayout::kChecksumBytes);
  const auto append = [&](ByteSpan bytes) -> absl::Status {
    checksum.Add(bytes);
    return draft.Write(std::exchange(end, end + std::ssize(bytes)), bytes);
  };
  absl::Status status = append(BytesOf(layout.header));
  std::vector<std::byte> piece;
  for (const size_t i : layout.order) {
    runtime::TensorReader reader = session.StartReading(tensors[i]);
    while (status.ok() && reader.bytes_left() > 0) {
      piece.resize(std::min(kPieceBytes, reader.bytes_left()));
      status = cancelled.passed() ? absl::CancelledError("cancelled") : reader.Read(piece).Wait();
      if (status.ok()) status = append(piece);
    }
  }
  if (!status.ok()) return status;
  status = append(BytesOf(program));
  status.Update(draft.Write(0, BytesOf(layout.start + checksum.Finish())));
  status.Update(draft.Flush());
  return status;
}

absl::StatusOr<std::vector<runtime::Tensor>> LoadTensors(runtime::Session& session,
                                                         const StateFile& file,
                                                         std::string_view device) {
  std::vector<runtime::Tensor> tensors;
  for (const auto& [type, elements] : file.tensors) {
    auto writer = session.StartWriting(type, device);
    if (!writer.ok()) return writer.status();
    for (ByteSpan rest = elements; !rest.empty();) {
      const ByteSpan piece = rest.first(std::min<size_t>(kPieceBytes, rest.size()));
      rest = rest.subspan(piece.size());
      const auto written = writer->Append({&piece, 1});
      absl::Status status = written.ok() ? written->Wait() : written.status();
      if (!status.ok()) return status;
    }
    auto tensor = std::move(*writer).Finish();
    if (!tensor.ok()) return tensor.status();
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

}  // namespace tensord::names
