// What to launch for a graph. A plan depends on structure and shapes alone: buffers, scalar values
// and slice starts are bound when it runs, so many batches share one.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/ir/kernel.h"
#include "kernels/ir/layout.h"
#include "server/graph/graph.h"

namespace tensord::plan {

using graph::NodeId;
// The graph's inputs come first, by slot.
using BufferId = int32_t;

// The offset `parent`, plus the int64 in a scalar slot times `stride`. Offset 0 is zero, and
// offset i + 1 is the result of rule i.
struct OffsetRule {
  // In place of a scalar slot.
  static constexpr int32_t kOne = -1;

  int32_t parent;
  int32_t scalar;
  int64_t stride;
};

// Where a value's elements are.
struct View {
  ir::Source source = ir::Source::kBuffer;
  // A buffer, a scalar slot or an error slot, as `source` says.
  int32_t slot = 0;
  int32_t offset = 0;
  ir::Strides strides;
  int64_t index_stride = 0;

  bool operator==(const View&) const = default;
};

struct Launch {
  ir::Kernel kernel;
  ir::Shape shape;
  int row_rank = 0;
  int64_t k = 0;
  ir::Dims parameters;
  std::vector<View> operands;
  View output;
  // The graph's nodes that it computes.
  std::vector<NodeId> nodes;
  // Of a special kernel, whose operands have axes of their own.
  std::vector<ir::Shape> operand_shapes;

  // Roughly, elements times instructions.
  double work() const;
};

// The elements from a view's first in memory to its last.
int64_t SpanOf(const ir::Shape& shape, const ir::Strides& strides);

// The value that an update starts from.
struct Base {
  View view;
  // Copies it to the step's output, unless that is its buffer. None if the launches fill all of it.
  std::optional<Launch> copy;
  // If the step fails, its output is this value.
  bool restores;
};

// A subgraph that a step runs. Its own plan is bound when it runs, like a scalar's value.
struct Call {
  // In the graph.
  int32_t subgraph;
  // Dense.
  std::vector<View> arguments;
  // Its results fill so many buffers, from the step's output on.
  int32_t result_count;
  // If it fails, so many first results are as many first arguments.
  int32_t restored;
};

// Why a step runs where it does.
struct Choice {
  enum class Reason : uint8_t {
    kPinned,
    kReadsFromGpu,   // `operand` is there.
    kWithGradients,  // It finds attention's statistics for gradients on the GPU.
    kHostIsFull,
    kCustom,
    kCompared,   // By its own estimates.
    kLoopOnGpu,  // Some of the loop's data is there.
    // The estimates of these two are totals: of the steps that would have gone to the GPU, and of
    // one iteration.
    kNotWorthTheTrip,
    kWholeLoop,
  };

  Reason reason = Reason::kPinned;
  BufferId operand = 0;
  float cpu_seconds = 0;
  float gpu_seconds = 0;
  // To bring its operands to the GPU.
  float crossing_seconds = 0;
  // What later steps gain from finding its result on the GPU.
  float later_seconds = 0;
};

// Fills one buffer, or those of a call. Everything that a step computes flows into that buffer, so
// a failure spoils exactly the steps that read it, however much was fused.
struct Step {
  // The graph's node that is to blame if the step cannot run; kNoNode if it only puts a result
  // in order.
  NodeId node;
  graph::DeviceId device;
  BufferId output;
  ir::TensorType type;
  std::vector<Launch> launches;
  std::optional<Base> base;
  // In place of launches: a dense value on another device, which it copies.
  std::optional<View> origin;
  // Likewise.
  std::optional<Call> call;
  // It runs on the host for a device that cannot run it.
  bool fallback = false;
  // What its device lacks for it, if it was built for that device all the same.
  std::string_view gap;
  // It runs on the host, since it has a gap or its device is automatic.
  bool on_host = false;
  Choice choice;
  // So many steps after it may run in its launch.
  int32_t companions = 0;

  std::vector<BufferId> reads;
  // For each of those, as BufferUse::first_read.
  absl::InlinedVector<int32_t, 4> next_reads;
  // Buffers that the output may overwrite, if nothing outside the batch holds them.
  std::vector<BufferId> donors;
  // Buffers that no later step reads.
  std::vector<BufferId> frees;
  // The error slots that it writes.
  std::vector<int32_t> checks;

  const Launch* base_copy() const { return base && base->copy ? &*base->copy : nullptr; }
  bool is_custom() const {
    return !launches.empty() && launches[0].kernel.skeleton == ir::Skeleton::kCustom;
  }
  bool restores() const { return base && base->restores; }
  BufferId output_end() const { return output + (call ? call->result_count : 1); }
};

// An index that is checked on the device, or whatever its node has a complaint about.
struct Check {
  NodeId node;
  // The scalar slot of the side that it must lie in.
  int32_t side = 0;
  // Negative indices were lowered by the side, so that none passes. Its node has `dims` if so.
  bool lowered = false;
};

// Of a buffer above this part of an accelerator, a step loads only the range that it reads.
inline constexpr int64_t kLargeBufferDivisor = 4;

struct BufferUse {
  int64_t bytes = 0;
  int32_t element_bytes = 1;
  graph::DeviceId device = 0;
  // It is automatic, and expected to be on the host.
  bool on_host = false;
  // The position of a step. One past the last counts on into a next run of the plan.
  int32_t first_read = 0;
};

struct Plan {
  std::vector<Step> steps;
  BufferId buffer_count = 0;
  std::vector<BufferUse> buffers;
  // The most that its buffers take at once, if the inputs are all kept.
  int64_t peak_bytes = 0;
  // Inputs that no step reads and no result shows.
  std::vector<BufferId> unused_inputs;
  std::vector<OffsetRule> offsets;
  // By error slot.
  std::vector<Check> checks;
  // One for each Result, in a buffer.
  std::vector<View> results;
  // For each node of the graph, the equal node that is computed in its place (usually itself), or
  // kNoNode if nothing needs it.
  std::vector<NodeId> representatives;

  // Roughly the memory that the plan itself takes.
  int64_t bytes() const;
};

enum class Layout : uint8_t {
  kRowMajor,
  // The same, and not as a small part of a large buffer.
  kCompact,
  // With no gaps between the elements and none repeated, and its axes in any order.
  kGapless,
  // Any view of a buffer.
  kAny,
};

// A value that is wanted once the graph has run.
struct Result {
  NodeId node;
  Layout layout;
  // It is an update that takes over its base even with `optimize` off.
  bool in_place = false;
  // The host reads it as soon as it is there.
  bool is_fetched = false;
};

// Its results, and then what it reports.
std::vector<Result> ResultsOf(const graph::Subgraph& subgraph);

struct Circumstances;

// With `optimize` off, every primitive is a kernel of its own and writes a new buffer.
Plan MakePlan(const graph::Graph& graph, std::span<const Result> results, bool optimize,
              const Circumstances& circumstances);

// Equal for two calls of MakePlan if, and only if, their arguments have the same structure.
std::string PlanKey(std::string graph_structure, std::span<const Result> results, bool optimize,
                    const Circumstances& circumstances);

}  // namespace tensord::plan
