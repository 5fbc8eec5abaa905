// Puts a kernel's text together: the parts under cuda/ that it needs, the constants and types that
// they count on, and its program.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>

#include "kernels/emit/cuda_parts.h"
#include "kernels/emit/divide.h"
#include "kernels/emit/print_circuit.h"
#include "kernels/emit/print_program.h"
#include "kernels/emit/program.h"
#include "kernels/emit/recipe.h"
#include "kernels/emit/space.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/bytes.h"
#include "kernels/ir/check.h"
#include "kernels/ir/gates.h"
#include "kernels/ir/pooling.h"

namespace tensord::kernels::emit {
namespace {

template <typename Value>
std::string Constant(std::string_view name, Value value) {
  return fmt::format("constexpr auto {} = {};\n", name, value);
}

std::string Alias(std::string_view name, std::string_view type) {
  return fmt::format("using {} = {};\n", name, type);
}

std::string Join(std::initializer_list<std::string_view> parts) {
  return fmt::format("{}", fmt::join(parts, ""));
}

std::string_view SpellAccess(Access access) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"kDense", "kContiguous", "kUniform", "kStrided"});
  return kNames[static_cast<size_t>(access)];
}

// The type through which a kernel reaches a slot.
std::string SpellOperand(ir::Operand operand, int slot, Access access) {
  switch (operand.source) {
    case ir::Source::kBuffer:
      return fmt::format("Buffer<{}, {}, {}>", kCuda.type(operand.dtype), slot,
                         SpellAccess(access));
    case ir::Source::kScalar:
      return fmt::format("Scalar<{}, {}>", kCuda.type(operand.dtype), slot);
    case ir::Source::kPosition:
      return fmt::format("Position<{}>", slot);
    case ir::Source::kErrorSlot:
      break;
  }
  return fmt::format("ErrorSlot<{}>", slot);
}

bool UsesHalves(const ir::Kernel& kernel) {
  return std::ranges::any_of(kernel.operands, ir::IsHalf, &ir::Operand::dtype) ||
         std::ranges::any_of(kernel.program, ir::IsHalf, &ir::Instruction::dtype);
}

bool CallsFunction(const ir::Instruction& step) {
  using enum ir::ScalarOp;
  return (step.op >= kExp && step.op <= kHypot) || (step.op >= kFloorDivide && step.op <= kPower) ||
         step.op == kPhilox;
}

std::string Functions(const ir::Kernel& kernel) {
  if (std::ranges::none_of(kernel.program, CallsFunction)) return "";
  // Inlined, 500 sines take a minute to compile.
  constexpr int kMostInlinedWeight = 4096;
  return Join({Weight(kernel, ~Values()) <= kMostInlinedWeight
                   ? "#define FUNCTION DEVICE\n"
                   : "#define FUNCTION inline __device__ __noinline__\n",
               parts::functions});
}

int ThreadsOf(const Form& form) {
  if (form.method == Method::kAttention) return kAttentionThreads;
  if (form.method == Method::kGates) return kGatesThreads;
  if (form.method == Method::kCircuitSteps) return form.tile_words;
  return form.method == Method::kRow ? kRowThreads : kThreads;
}

std::string Prelude(const ir::Kernel& kernel, const Form& form) {
  return Join({parts::core, UsesHalves(kernel) ? parts::half : "",
               Constant("kThreads", ThreadsOf(form)), Constant("kWide", form.wide),
               Constant("kOuterRank", form.outer_rank), Constant("kInnerRank", form.inner_rank),
               Constant("kOperands", kernel.operands.size()),
               Constant("kSlots", form.accesses.size()), parts::space});
}

// All that goes before a skeleton that works on tiles.
std::string Tiles(const ir::Kernel& kernel, const Form& form) {
  const ir::Operand output = {ir::Source::kBuffer, OutputOf(kernel)};
  std::string types =
      Alias("Output", SpellOperand(output, kOutputSlot, form.accesses[kOutputSlot]));
  for (int i = 0; i < std::ssize(kernel.operands); ++i) {
    types += Alias(fmt::format("Operand{}", i),
                   SpellOperand(kernel.operands[i], SlotOf(i), form.accesses[SlotOf(i)]));
  }
  return Join({Prelude(kernel, form), parts::arithmetic, Functions(kernel),
               Constant("kPacketLength", form.packet_length), Constant("kPackets", form.packets),
               Constant("kRagged", form.ragged), parts::tile, parts::operands, types});
}

// A kernel with a program, around the parts of its `skeleton`.
std::string Fused(const ir::Kernel& kernel, const Form& form,
                  std::initializer_list<std::string_view> skeleton) {
  return Join({Tiles(kernel, form), Join(skeleton), PrintProgram(kernel, form, kCuda)});
}

Source Reduction(const ir::Kernel& kernel, const Form& form) {
  const ir::Instruction& reduce = kernel.program[Find(kernel, Kind::kReduce)];
  const ir::DType term = kernel.program[reduce.args[0]].dtype;
  const bool across = form.method == Method::kReduceAcross;
  return {Fused(kernel, form,
                {parts::shuffle, parts::reducers, Alias("Term", kCuda.type(term)),
                 Alias("State", kCuda.state(reduce.reduction, term)),
                 Alias("Reduced", kCuda.type(reduce.dtype)), Constant("kAcross", across),
                 parts::reduce, across ? parts::reduce_across : parts::reduce_along}),
          {across ? "reduce_across" : "reduce_along", "reduce_pieces"}};
}

// A kernel with no program.
std::string Fixed(const ir::Kernel& kernel, const Form& form,
                  std::initializer_list<std::string_view> skeleton) {
  return Join({Prelude(kernel, form), Alias("Element", kCuda.type(kernel.operands[0].dtype)),
               Join(skeleton)});
}

Source Attention(const ir::Kernel& kernel, const Form& form) {
  const bool masked = ir::Attention::HasMask(kernel);
  return {
      Fixed(kernel, form,
            {Alias("Output", kCuda.type(OutputOf(kernel))), Constant("kMasked", masked),
             Alias("Mask", kCuda.type(masked ? kernel.operands.back().dtype : ir::DType::kBool)),
             Constant("kForm", int{kernel.form}), Constant("kAcross", kThreadsAcross),
             Constant("kOwn", form.packets), Constant("kOtherLines", kOtherLines),
             Constant("kColumns", form.packet_length), parts::shuffle, parts::attention_tile,
             parts::attention}),
      {"attention"}};
}

Source Convolution(const ir::Kernel& kernel, const Form& form) {
  const std::string shared = Join(
      {Constant("kForm", kernel.form), Constant("kOwnLines", form.packets), parts::correlation});
  if (form.method == Method::kConvolveDirect) {
    return {Fixed(kernel, form, {shared, parts::shuffle, parts::convolve_direct}),
            {"convolve_direct", "convolve_pieces"}};
  }
  return {Fixed(kernel, form,
                {shared, Constant("kOwnChannels", form.packet_length), parts::convolve_tiles}),
          {"convolve_tiles", "convolve_pieces"}};
}

Source Pooling(const ir::Kernel& kernel, const Form& form) {
  const std::string shared = Join({Constant("kForm", kernel.form), parts::pool});
  if (MakesImages(ir::PoolingForm{kernel.form})) {
    return {Fixed(kernel, form, {shared, parts::pool_images}), {"pool_images"}};
  }
  return {Fixed(kernel, form,
                {shared, parts::arithmetic, Constant("kPacketLength", 1), Constant("kPackets", 1),
                 parts::tile, parts::shuffle, parts::reducers, parts::pool_results}),
          {"pool_results"}};
}

// What a kernel needs to draw the ir::Cells that change, with its key in this operand.
std::string CellDraws(ir::Operand key) {
  return Join({parts::arithmetic, "#define FUNCTION DEVICE\n", parts::functions,
               Constant("kChanceBits", ir::kChanceBits),
               Constant("kKeyInBuffer", key.source == ir::Source::kBuffer)});
}

Source Gates(const ir::Kernel& kernel, const Form& form) {
  const std::string shared =
      Join({CellDraws(kernel.operands[ir::GatesOperand::kKey]), Constant("kLayers", form.layers),
            Constant("kSpills", form.spills), parts::gates_network, parts::gates_tile});
  if (ir::GatesForm{kernel.form} == ir::GatesForm::kResult) {
    return {Fixed(kernel, form, {shared, parts::gates}), {"gates"}, /*sizes_shared_memory=*/true};
  }
  return {Fixed(kernel, form, {shared, parts::shuffle, parts::gates_gradients}),
          {"gates_sort_wires", "gates_pull_back", "gates_add_up"},
          /*sizes_shared_memory=*/true};
}

Source CircuitSteps(const ir::Kernel& kernel, const Form& form) {
  return {Join({Prelude(kernel, form), CellDraws(kernel.operands[ir::CircuitOperand::kKey]),
                Constant("kChannels", form.circuit.outputs.size()), parts::circuit,
                PrintCircuit(form.circuit)}),
          {"circuit_steps"}};
}

Source Scan(const ir::Kernel& kernel, const Form& form) {
  const bool across = form.method == Method::kScanAcross;
  return {Join({Tiles(kernel, form), parts::shuffle, parts::reducers, parts::prefix,
                Alias("Element", kCuda.type(OutputOf(kernel))), Constant("kAcross", across),
                Constant("kMultiplies", kernel.reduction == ir::ReduceOp::kProduct), parts::scan,
                across ? parts::scan_across : parts::scan_along}),
          {across ? "scan_across" : "scan_along"}};
}

Source ScatterAdd(const ir::Kernel& kernel, const Form& form) {
  const ir::DType dtype = OutputOf(kernel);
  return {Join({Tiles(kernel, form), parts::shuffle, parts::reducers,
                Alias("Term", kCuda.type(IsHalf(dtype) ? ir::DType::kFloat32 : dtype)),
                parts::scatter_add}),
          {"scatter_add_carry", "scatter_add"}};
}

Source Sort(const ir::Kernel& kernel, const Form& form) {
  const std::string shared =
      Join({Constant("kPositions", kernel.skeleton == ir::Skeleton::kArgSort),
            Constant("kOwn", form.lanes()), parts::shuffle});
  if (form.method == Method::kSortShort) {
    return {Fixed(kernel, form, {shared, parts::sort_short}), {"sort_short"}};
  }
  return {
      Fixed(kernel, form, {shared, Constant("kDigits", kDigits), parts::prefix, parts::sort_long}),
      {"radix_count", "radix_add_up", "radix_move"}};
}

// Its text does not depend on the kernel's operands.
std::string Bytes(const Form& form, std::initializer_list<std::string_view> skeleton) {
  return Join({Prelude({}, form), parts::shuffle, parts::bytes, Join(skeleton)});
}

Source BytesReduction(const ir::Kernel& kernel, const Form& form) {
  const ir::DType term = form.term.value_or(ir::DType::kUInt8);
  const ir::ReduceOp op = ir::ReductionOf(bytes::Form{kernel.form});
  const ir::DType reduced = ir::ReducedDType(op, term);
  return {
      Bytes(form, {IsHalf(term) ? parts::half : "", parts::arithmetic, Constant("kPacketLength", 1),
                   Constant("kPackets", 1), parts::tile, parts::reducers,
                   Alias("Term", kCuda.type(term)), Alias("Reduced", kCuda.type(reduced)),
                   Alias("State", kCuda.state(op, reduced)), parts::bytes_reduce}),
      {"bytes_reduce", "bytes_reduce_states"}};
}

}  // namespace

Source PrintCuda(const ir::Kernel& kernel, const Recipe& recipe) {
  const Form& form = recipe.form;
  switch (form.method) {
    case Method::kMap:
      return {Fused(kernel, form, {parts::map}), {"map"}};
    case Method::kScatter:
      return {Fused(kernel, form,
                    {Constant("kEntryAccess", SpellAccess(form.accesses.back())), parts::scatter}),
              {"scatter_aim", "scatter_contest", "scatter_store"}};
    case Method::kScatterAdd:
      return ScatterAdd(kernel, form);
    case Method::kReduceAlong:
    case Method::kReduceAcross:
      return Reduction(
          kernel.skeleton == ir::Skeleton::kMatmul ? ProductAsReduction(kernel) : kernel, form);
    case Method::kRow:
      return {
          Fused(kernel, form,
                {parts::shuffle, parts::reducers, Constant("kRounds", form.rounds), parts::row}),
          {"row"}};
    case Method::kMatmul:
      return {Fixed(kernel, form,
                    {Constant("kSquare", kSquare), Constant("kDepth", kDepth), parts::matmul}),
              {"matmul", "matmul_pieces"}};
    case Method::kAttention:
      return Attention(kernel, form);
    case Method::kConvolveTiles:
    case Method::kConvolveDirect:
      return Convolution(kernel, form);
    case Method::kPool:
      return Pooling(kernel, form);
    case Method::kGates:
      return Gates(kernel, form);
    case Method::kCircuitPacking:
      return {Join({Prelude(kernel, form), parts::shuffle, parts::circuit_packing}),
              {"circuit_pack", "circuit_unpack"}};
    case Method::kCircuitSteps:
      return CircuitSteps(kernel, form);
    case Method::kGrid:
      return {Join({parts::core, parts::shuffle, Constant("kMostJobs", ir::kMostTogether),
                    parts::grid_ops, parts::grid_lanes, parts::grid_labelling, parts::grid_team,
                    parts::grid_overloads, parts::grid}),
              {"grid"}};
    case Method::kBytesWrite:
      return {Bytes(form, {Constant("kWidestStrip", kWidestStrip), parts::bytes_write}),
              {"bytes_survey", "bytes_save", "bytes_write"}};
    case Method::kBytesSearch:
      return {Bytes(form, {Constant("kHeadBytes", kHeadBytes), parts::bytes_search}),
              {"bytes_search_heads", "bytes_search_rests", "bytes_search_results"}};
    case Method::kBytesReduce:
      return BytesReduction(kernel, form);
    case Method::kScanAlong:
    case Method::kScanAcross:
      return Scan(kernel, form);
    case Method::kSortShort:
    case Method::kSortLong:
      return Sort(kernel, form);
    case Method::kNonzero:
      return {Join({Tiles(kernel, form), parts::shuffle, parts::prefix, parts::nonzero}),
              {"nonzero_count", "nonzero_store"}};
    case Method::kTopFew:
      return {Fixed(kernel, form, {parts::shuffle, parts::top_k, parts::top_few}),
              {"top_few", "top_few_of_lists"}};
    case Method::kTopMany:
    case Method::kMerge:
      break;
  }
  TENSORD_CHECK(form.method == Method::kTopMany);
  return {Fixed(kernel, form,
                {Constant("kCapacity", kCapacity), Constant("kListsPerMerge", kListsPerMerge),
                 parts::top_k, parts::top_many}),
          {"top_many", "top_many_merge"}};
}

}  // namespace tensord::kernels::emit
