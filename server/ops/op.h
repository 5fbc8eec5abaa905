// How an op is declared. Its shapes, dtypes and errors all follow from running its formula.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "server/graph/graph.h"

namespace tensord::ops {

class Call;

// Tells a client how to work out the result's shape without asking. In the order of the
// protocol's enum, which describes each.
enum class ShapeRule : uint8_t {
  kAsk,
  kBroadcast,
  kCreate,
  kReduce,
  kReduceNonempty,
  kAlongAxis,
  kMatmul,
  kReshape,
  kTranspose,
  kBroadcastTo,
  kSlice,
  kSliceUpdate,
  kConcat,
  kTake,
  kPut,
  kTopK,
  kGather,
  kScatter,
  kMaskedSelect,
  kMaskedUpdate,
  kLikeFirst,
  kLinear,
  kAttention,
  kEmbedding,
  kLoss,
  kWindows,
  kGateTables,
  kGateNetwork,
  kCircuit,
  kBytes,
  kBytesSum,
};

// A result count that depends on the operands.
inline constexpr int kVariadic = 0;
inline constexpr int kMaxResults = 4096;

struct Op {
  // "name(operand: type, *rest: type, attribute: type = default)"; signature.h lists the types.
  std::string_view signature;
  std::string_view doc;
  ShapeRule shape_rule = ShapeRule::kAsk;
  graph::Values (*lower)(Call& call) = nullptr;
  int result_count = 1;
  // Its number in a table of candidates, if it can be a step there.
  int step_code = 0;
};

// The families: one file each.
std::span<const Op> CreationOps();
std::span<const Op> RandomOps();
std::span<const Op> ElementwiseOps();
std::span<const Op> ReductionOps();
std::span<const Op> ScanOps();
std::span<const Op> SortingOps();
std::span<const Op> SetOps();
std::span<const Op> LinalgOps();
std::span<const Op> FftOps();
std::span<const Op> ManipulationOps();
std::span<const Op> IndexingOps();
std::span<const Op> MemOps();
std::span<const Op> NeuralOps();
std::span<const Op> LogicOps();
std::span<const Op> GridOps();
std::span<const Op> CustomOps();
std::span<const Op> ProgramOps();

}  // namespace tensord::ops
