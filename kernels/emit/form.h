// The structure of a recipe: all that the text of a kernel may depend on, beside the kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/ir/dtype.h"
#include "kernels/lookup_tables.h"

namespace tensord::kernels::emit {

// Each has a file of device code, which says how it works.
enum class Method : uint8_t {
  kMap,
  kScatter,
  kScatterAdd,
  kReduceAlong,
  kReduceAcross,
  kRow,
  kMatmul,
  kAttention,
  kConvolveTiles,
  kConvolveDirect,
  kPool,
  kGates,
  kTopFew,
  kTopMany,
  kScanAlong,
  kScanAcross,
  kSortShort,
  kSortLong,
  kNonzero,
  kCircuitPacking,
  kCircuitSteps,
  kGrid,
  kBytesWrite,
  kBytesSearch,
  kBytesReduce,
  // For a target with no warps.
  kMerge,
};

// How the elements of a packet lie in a buffer.
enum class Access : uint8_t {
  kDense,       // Side by side, as are all the elements along the inner axes.
  kContiguous,  // Side by side.
  kUniform,     // In one place.
  kStrided,     // Anyhow.
};

// Sizes that the division of work and the device code agree on.
inline constexpr int kWarp = 32;
inline constexpr int kThreads = 256;
inline constexpr int kRowThreads = 512;
inline constexpr int kGatesThreads = 512;
// The side of a block's part of a product, and how much of k it takes in a step.
inline constexpr int kSquare = 64;
inline constexpr int kDepth = 16;
// Attention's block, how many of its threads lie across a tile, and how many lines that spans.
inline constexpr int kAttentionThreads = 128;
inline constexpr int kThreadsAcross = 16;
inline constexpr int kOtherLines = 64;
// The items that a block can sort, and how many sorted lists become one in a pass.
inline constexpr int kCapacity = 2048;
inline constexpr int kListsPerMerge = 4;
// A round of a radix sort takes one byte of the keys.
inline constexpr int kDigits = 256;
// A merge starts from runs of so many keys.
inline constexpr int kFirstRun = 16;
// A thread of a scan with no warps takes so many neighbours.
inline constexpr int kScanRun = 8;
// With no warps, a thread looks at each of up to so many ranges of bytes.
inline constexpr int kFewRanges = 16;
// What one warp searches of a range, and what it may save of a move onto its own source.
inline constexpr int kHeadBytes = 4 << 10;
inline constexpr int kWidestStrip = 4 << 10;

// A launch's axes fall into an outer and an inner group. A thread works on a tile, which is a few
// packets of neighbours along the inner axes. Slot 0 is the output, and the operands follow.
struct Form {
  Method method = Method::kMap;
  // Indices and offsets have 64 bits, not 32.
  bool wide = false;
  int outer_rank = 1;
  int inner_rank = 1;

  int packet_length = 1;
  int packets = 1;
  // A packet may run past the end of the last axis, into the next line.
  bool ragged = false;
  // By slot.
  std::vector<Access> accesses;

  // A row kernel's thread has this many tiles. Unless `unrolled`, they are in local memory.
  int rounds = 1;
  bool unrolled = true;

  // A network of gates has at most so many layers. If it `spills`, its signals are in scratch
  // memory.
  int layers = 0;
  bool spills = false;

  // A block runs a circuit on at most so many words of each channel.
  TableCircuit circuit;
  int tile_words = 0;

  // What a reduction of bytes takes them for.
  std::optional<ir::DType> term;

  int lanes() const { return packets * packet_length; }
  // Equal for equal forms, and for no others.
  std::string Key() const;
};

}  // namespace tensord::kernels::emit
