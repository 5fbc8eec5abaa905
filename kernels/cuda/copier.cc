#include "kernels/cuda/copier.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "kernels/arithmetic.h"
#include "kernels/cuda/command.h"

namespace tensord::kernels::cuda {
namespace {

constexpr int64_t kLargestParcel = StagingRing::kBytes / 8;
constexpr int64_t kVectorBytes = 16;
constexpr size_t kMovesPerLaunch = 64;
constexpr uint32_t kThreads = 256;
constexpr int64_t kBytesPerBlock = 4 * kThreads * kVectorBytes;

// A row of blocks for each move.
constexpr char kMoverSource[] = R"(
typedef unsigned long long Word;
struct Move { Word from, to, bytes; };
struct Moves { Move all[kMovesPerLaunch]; };

extern "C" __global__ void move(const __grid_constant__ Moves moves) {
  const Move move = moves.all[blockIdx.y];
  const Word first = blockIdx.x * blockDim.x + threadIdx.x;
  const Word step = gridDim.x * blockDim.x;
  const Word vectors = (move.from | move.to) % 16 == 0 ? move.bytes / 16 : 0;
  for (Word i = first; i < vectors; i += step) {
    ((uint4*)move.to)[i] = ((const uint4*)move.from)[i];
  }
  for (Word i = vectors * 16 + first; i < move.bytes; i += step) {
    ((char*)move.to)[i] = ((const char*)move.from)[i];
  }
}
)";

}  // namespace

struct Copier::Move {
  CUdeviceptr from;
  CUdeviceptr to;
  uint64_t bytes;
};

// Pieces that cross the bus in one copy.
template <typename Byte>
struct Copier::Parcel {
  // Neighbours on the device, such as the fragments of a chunk, make one run.
  struct Run {
    CUdeviceptr address;
    int64_t offset;
    uint64_t bytes;
  };

  // Takes as many as fit off the front, and at least one.
  explicit Parcel(std::span<const Piece<Byte>>& rest) {
    const Memory* memory = nullptr;
    for (const auto& [host, device] : rest) {
      if (!offsets.empty() && bytes + std::ssize(host) > kLargestParcel) break;
      const CUdeviceptr address = AddressOf(device);
      if (&device.memory != memory || address != runs.back().address + runs.back().bytes) {
        bytes = RoundUp(bytes, kVectorBytes);
        runs.push_back({address, bytes, 0});
        memory = &device.memory;
      }
      offsets.push_back(bytes);
      runs.back().bytes += host.size();
      bytes += std::ssize(host);
    }
    pieces = rest.first(offsets.size());
    rest = rest.subspan(offsets.size());
  }

  std::span<const Piece<Byte>> pieces;
  // In the parcel, for each piece.
  std::vector<int64_t> offsets;
  std::vector<Run> runs;
  int64_t bytes = 0;
};

void Shipment::Deliver() const {
  for (const auto& [from, to] : deliveries_) std::copy_n(from, to.size(), to.data());
}

absl::Status Copier::Start(Allocator& allocator, Compiler& compiler) {
  auto mover = compiler.Compile(
      {fmt::format("constexpr int kMovesPerLaunch = {};{}", kMovesPerLaunch, kMoverSource),
       {"move"}});
  if (!mover.ok()) return mover.status();
  mover_ = *std::move(mover);
  return ring_.Start(allocator);
}

absl::Status Copier::Write(std::span<const Outbound> pieces, CUstream stream, Shipment& shipment) {
  while (!pieces.empty()) TENSORD_TRY(Write(Parcel(pieces), stream, shipment));
  return absl::OkStatus();
}

absl::Status Copier::Read(std::span<const Inbound> pieces, CUstream stream, Shipment& shipment) {
  while (!pieces.empty()) TENSORD_TRY(Read(Parcel(pieces), stream, shipment));
  return absl::OkStatus();
}

absl::Status Copier::Write(const Parcel<const std::byte>& parcel, CUstream stream,
                           Shipment& shipment) {
  const Driver& cu = driver();
  if (parcel.bytes == 0) return absl::OkStatus();
  const auto block = Stage(parcel.bytes, shipment);
  if (block == nullptr) {
    for (const auto& [from, to] : parcel.pieces) {
      TENSORD_TRY(cu.cuMemcpyHtoDAsync(AddressOf(to), from.data(), from.size(), stream));
    }
    // Some systems read pageable memory in place, after the call has returned.
    return cu.cuStreamSynchronize(stream);
  }
  for (size_t i = 0; i < parcel.pieces.size(); ++i) {
    std::ranges::copy(parcel.pieces[i].host, block->host + parcel.offsets[i]);
  }
  if (parcel.runs.size() > 1) {
    TENSORD_TRY(cu.cuMemcpyHtoDAsync(block->twin, block->host, parcel.bytes, stream));
    std::vector<Move> moves;
    moves.reserve(parcel.runs.size());
    for (const auto& run : parcel.runs) {
      moves.push_back({block->twin + run.offset, run.address, run.bytes});
    }
    if (Launch(moves, stream).ok()) return absl::OkStatus();
  }
  for (const auto& run : parcel.runs) {
    TENSORD_TRY(cu.cuMemcpyHtoDAsync(run.address, block->host + run.offset, run.bytes, stream));
  }
  return absl::OkStatus();
}

absl::Status Copier::Read(const Parcel<std::byte>& parcel, CUstream stream, Shipment& shipment) {
  const Driver& cu = driver();
  if (parcel.bytes == 0) return absl::OkStatus();
  const auto block = Stage(parcel.bytes, shipment);
  if (block == nullptr) {
    for (const auto& [to, from] : parcel.pieces) {
      TENSORD_TRY(cu.cuMemcpyDtoHAsync(to.data(), AddressOf(from), to.size(), stream));
    }
    return absl::OkStatus();
  }
  std::vector<Move> moves;
  moves.reserve(parcel.runs.size());
  for (const auto& run : parcel.runs) {
    moves.push_back({run.address, block->twin + run.offset, run.bytes});
  }
  if (moves.size() > 1 && Launch(moves, stream).ok()) {
    TENSORD_TRY(cu.cuMemcpyDtoHAsync(block->host, block->twin, parcel.bytes, stream));
  } else {
    for (const auto& run : parcel.runs) {
      TENSORD_TRY(cu.cuMemcpyDtoHAsync(block->host + run.offset, run.address, run.bytes, stream));
    }
  }
  for (size_t i = 0; i < parcel.pieces.size(); ++i) {
    shipment.deliveries_.push_back({block->host + parcel.offsets[i], parcel.pieces[i].host});
  }
  return absl::OkStatus();
}

std::shared_ptr<const StagingRing::Block> Copier::Stage(int64_t bytes, Shipment& shipment) {
  if (bytes > kLargestParcel + kVectorBytes) return nullptr;
  auto block = ring_.Take(bytes);
  if (block != nullptr) shipment.blocks_.push_back(block);
  return block;
}

absl::Status Copier::Launch(std::span<const Move> moves, CUstream stream) const {
  for (size_t first = 0; first < moves.size(); first += kMovesPerLaunch) {
    const auto some = moves.subspan(first, std::min(kMovesPerLaunch, moves.size() - first));
    Command command = {.function = mover_->entry(0).function,
                       .grid = {1, static_cast<uint32_t>(some.size()), 1},
                       .block = {kThreads, 1, 1}};
    for (const Move& move : some) {
      command.words.insert(command.words.end(), {move.from, move.to, move.bytes});
      command.grid[0] = std::max<uint32_t>(command.grid[0], move.bytes / kBytesPerBlock);
    }
    command.words.resize(3 * kMovesPerLaunch);
    TENSORD_TRY(command.Issue(stream));
  }
  return absl::OkStatus();
}

}  // namespace tensord::kernels::cuda
