// Puts a shader's text together from the parts under glsl/. GLSL has no templates, so a part is
// repeated for each type that it serves, under macros that name the type.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/emit/divide.h"
#include "kernels/emit/glsl_parts.h"
#include "kernels/emit/print_program.h"
#include "kernels/emit/program.h"
#include "kernels/emit/recipe.h"
#include "kernels/emit/space.h"
#include "kernels/ir/bytes.h"
#include "kernels/ir/check.h"
#include "kernels/ir/gates.h"
#include "kernels/ir/pooling.h"

namespace tensord::kernels::emit::glsl {
namespace {

using enum ir::DType;

struct Macro {
  Macro(std::string_view name, std::string_view text) : name(name), text(text) {}
  Macro(std::string_view name, std::integral auto value)
      : name(name), text(fmt::to_string(value)) {}
  // The type that holds it.
  Macro(std::string_view name, ir::DType dtype) : Macro(name, kGlsl.type(dtype)) {}

  std::string_view name;
  std::string text;
};
using Macros = std::vector<Macro>;

std::string As(ir::DType dtype) { return fmt::format("As_{}", Name(dtype)); }
std::string Read(ir::DType dtype) { return fmt::format("Read{}", SizeOf(dtype)); }
std::string Write(ir::DType dtype) { return fmt::format("Write{}", SizeOf(dtype)); }
// Of a macro's parameter `x`.
std::string Cast(ir::DType from, ir::DType to) {
  return kGlsl.call({.kind = Kind::kScalar, .dtype = to}, from, "x");
}

// The narrowest dtype that has arithmetic, and holds every value of this one.
ir::DType Widened(ir::DType dtype) {
  if (SizeOf(dtype) >= 4) return dtype;
  return IsHalf(dtype) ? kFloat32 : IsSigned(dtype) ? kInt32 : kUInt32;
}

class Shader {
 public:
  Shader(const ir::Kernel& kernel, const Form& form, const Target& target)
      : kernel_(kernel), form_(form), target_(target) {}

  Source Print() && {
    const ir::DType index = form_.wide ? kUInt64 : kUInt32;
    Define({{"kThreads", kThreads},
            {"Index", index},
            {"Offset", form_.wide ? kInt64 : kInt32},
            {"kIndexBytes", SizeOf(index)},
            {"AsIndex", As(index)},
            {"ReadIndex", Read(index)},
            {"WriteIndex", Write(index)},
            {"SharedIndex", fmt::format("Shared{}", SizeOf(index))}});
    Add(parts::core);
    AddScalarOps();
    if (kernel_.skeleton != ir::Skeleton::kBytes) AddOperands();
    std::vector<std::string> entries = AddSkeleton();
    if (!kernel_.program.empty()) Add(PrintProgram(kernel_, form_, kGlsl));

    Add("layout(constant_id = 0) const int kEntry = 0;\nvoid main() {\n");
    for (size_t i = 0; i < entries.size(); ++i) {
      Add(fmt::format("  if (kEntry == {}) {}();\n", i, entries[i]));
    }
    return {text_ + "}\n", std::move(entries)};
  }

 private:
  using Entries = std::vector<std::string>;

  void Add(std::string_view text) { text_ += text; }

  void Define(const Macros& macros) {
    for (const auto& [name, text] : macros) Add(fmt::format("#define {} {}\n", name, text));
  }

  void Instantiate(std::initializer_list<std::string_view> parts, const Macros& macros) {
    Define(macros);
    for (const std::string_view part : parts) Add(part);
    for (const auto& [name, text] : macros) {
      Add(fmt::format("#undef {}\n", name.substr(0, name.find('('))));
    }
  }

  bool Flushes(ir::DType dtype) const { return std::ranges::count(target_.flushed, dtype) > 0; }

  void AddScalarOps() {
    Instantiate({parts::scalars}, {{"kFlushesFloat32", Flushes(kFloat32)}});
    for (const ir::DType dtype : {kInt32, kUInt32, kInt64, kUInt64, kFloat32, kFloat64}) {
      const ir::DType word = ir::UnsignedOfSize(SizeOf(dtype));
      Instantiate({IsFloating(dtype) ? parts::floats : parts::integers,
                   Flushes(dtype) ? parts::flushing : parts::native, parts::numbers},
                  {{"T", dtype},
                   {"U", word},
                   {"S", word == kUInt32 ? kInt32 : kInt64},
                   {"As", As(dtype)},
                   {"AsWord", As(word)},
                   {"kBits", 8 * SizeOf(dtype)},
                   {"kSigned", IsSigned(dtype)},
                   {"kFraction", dtype == kFloat32 ? 23 : 52}});
    }
    const auto is_transcendental = [](const ir::Instruction& step) {
      return ir::IsTranscendental(step.op);
    };
    if (std::ranges::none_of(kernel_.program, is_transcendental)) return;
    Add(parts::exponentials);
    Add(parts::trigonometry);
  }

  Macros MacrosOf(int slot, ir::DType dtype) const {
    return {{"kSlot", slot},
            {"kDense", form_.accesses[slot] == Access::kDense},
            {"T", dtype},
            {"kBytes", SizeOf(dtype)},
            {"As", As(dtype)},
            {"Read", Read(dtype)},
            {"Write", Write(dtype)},
            {"Load", fmt::format("Load{}", slot - 1)},
            {"Gather", fmt::format("Gather{}", slot - 1)}};
  }

  void AddOperands() {
    Define({{"kOuterRank", form_.outer_rank},
            {"kInnerRank", form_.inner_rank},
            {"kOperands", kernel_.operands.size()},
            {"kSlots", form_.accesses.size()},
            {"kLanes", kernel_.program.empty() ? 1 : form_.lanes()},
            {"Output", output_},
            {"kElementBytes", SizeOf(output_)}});
    Add(parts::space);
    Instantiate({parts::output}, MacrosOf(kOutputSlot, output_));
    for (int i = 0; i < std::ssize(kernel_.operands); ++i) {
      const auto [source, dtype] = kernel_.operands[i];
      if (source == ir::Source::kScalar) {
        Add(fmt::format("#define Scalar{}() {}(Bits(a.words[{}]))\n", i, As(dtype), SlotOf(i)));
      } else if (source != ir::Source::kErrorSlot) {
        Instantiate({source == ir::Source::kBuffer ? parts::buffer : parts::position},
                    MacrosOf(SlotOf(i), dtype));
      }
    }
  }

  // Floats add up in something wider than themselves, unless they are `plain` float64.
  Macros MacrosOf(ir::ReduceOp op, ir::DType term, bool plain = false) const {
    using enum ir::ReduceOp;
    const bool widens = term == kFloat32 && target_.has_float64;
    const ir::DType total = !IsFloating(term) ? kUInt64 : widens ? kFloat64 : term;
    return {{"State", kGlsl.state(op, term)},
            {"Term", term},
            {"Total", total},
            {"ToTotal(x)", Cast(term, total)},
            {"FromTotal(x)", Cast(total, term)},
            {"kMultiplies", op == kProduct},
            {"kCompensated",
             op == kSum && IsFloating(term) && total == term && !(plain && term == kFloat64)},
            {"kGreatest", op == kMax || op == kArgMax},
            {"kLocates", int{op == kArgMin || op == kArgMax}}};
  }

  static std::string_view PartOf(ir::ReduceOp op) {
    return op == ir::ReduceOp::kSum || op == ir::ReduceOp::kProduct ? parts::sum : parts::extreme;
  }

  // The one kind of state that a skeleton has, and the casts between its terms and `element`.
  void AddState(ir::ReduceOp op, ir::DType term, ir::DType element, bool plain = false) {
    Define(MacrosOf(op, term, plain));
    Define({{"ToTerm(x)", Cast(element, term)}, {"FromTerm(x)", Cast(term, element)}});
    Add(PartOf(op));
    Add(parts::team);
  }

  Entries AddSkeleton() {
    if (kernel_.skeleton == ir::Skeleton::kPooling) return AddPooling();
    // clang-format off
    switch (form_.method) {
      case Method::kMap: Add(parts::map); return {"map"};
      case Method::kScatter: Add(parts::scatter); return {"scatter_aim", "scatter_contest", "scatter_store"};
      case Method::kScatterAdd: return AddScatterAdd();
      case Method::kReduceAlong: return AddReduction("kAlong");
      case Method::kReduceAcross: return AddReduction("kAcross");
      case Method::kScanAlong: return AddScan("kAlong");
      case Method::kScanAcross: return AddScan("kAcross");
      case Method::kRow: return AddRow();
      case Method::kMatmul: return AddMatmul();
      case Method::kMerge: return AddMerge();
      case Method::kNonzero: return AddNonzero();
      case Method::kGates: return AddGates();
      default: return AddBytes();
    }
    // clang-format on
  }

  Entries AddScatterAdd() {
    AddState(ir::ReduceOp::kSum, Widened(output_), output_);
    Add(parts::scatter_add);
    return {"scatter_add_carry", "scatter_add"};
  }

  Entries AddReduction(std::string_view axis) {
    const ir::Instruction& reduce = kernel_.program[Find(kernel_, Kind::kReduce)];
    const ir::DType term = kernel_.program[reduce.args[0]].dtype;
    AddState(reduce.reduction, term, term);
    Define({{"Reduced", reduce.dtype}});
    Instantiate({parts::pieces, parts::reduce}, {{"kAxis", axis}});
    return {"reduce", "reduce_pieces"};
  }

  Entries AddPooling() {
    using enum ir::ReduceOp;
    const ir::PoolingForm form{kernel_.form};
    const ir::DType element = kernel_.operands[0].dtype;
    const bool locates = form == ir::PoolingForm::kArgMax;
    AddState(locates                         ? kArgMax
             : form == ir::PoolingForm::kMax ? kMax
                                             : kSum,
             Widened(element), element);
    Instantiate({parts::pieces, parts::reduce, parts::windows, parts::pooling},
                {{"kAxis", "kAlong"},
                 {"Reduced", locates ? kInt64 : Widened(element)},
                 {"kForm", kernel_.form},
                 {"kOperandBytes", SizeOf(element)},
                 {"AsElement", As(element)},
                 {"ReadElement", Read(element)}});
    return {"reduce", "reduce_pieces"};
  }

  Entries AddScan(std::string_view axis) {
    AddState(kernel_.reduction, output_, output_);
    Instantiate({parts::pieces, parts::scan}, {{"kAxis", axis}, {"kRun", kScanRun}});
    return {"scan"};
  }

  Entries AddRow() {
    std::set<std::pair<ir::ReduceOp, ir::DType>> states;
    for (const ir::Instruction& step : kernel_.program) {
      if (step.kind != Kind::kReduce) continue;
      states.emplace(step.reduction, kernel_.program[step.args[0]].dtype);
    }
    for (const auto& [op, term] : states) {
      Instantiate({PartOf(op), parts::team, parts::row_state}, MacrosOf(op, term));
    }
    Define({{"kRounds", form_.rounds}});
    Add(parts::row);
    return {"row"};
  }

  Entries AddMatmul() {
    static_assert(kSquare * kDepth == 4 * kThreads);
    const bool floating = IsFloating(output_);
    const ir::DType factor =
        floating ? Widened(output_) : ir::UnsignedOfSize(SizeOf(Widened(output_)));
    const std::string_view narrow = floating ? "vec4" : "uvec4";
    const std::string_view wide = floating ? "dvec4" : "u64vec4";
    AddState(ir::ReduceOp::kSum, factor, output_, /*plain=*/true);
    Define({{"kSquare", kSquare},
            {"kDepth", kDepth},
            {"Strip", SizeOf(factor) == 4 ? narrow : wide},
            {"MultiplyAdd(x, y, z)", floating ? "fma(x, y, z)" : "x * y + z"},
            {"kFlushes", Flushes(factor)},
            // Their last bits multiply to a normal number.
            {"kTiny", factor == kFloat64 ? "1e-138LF" : "1e-12"},
            {"DEPTH_LOOP", target_.single_lanes > 1 ? "UNROLL" : "ROLLED"}});
    Add(parts::matmul);
    if (kernel_.skeleton == ir::Skeleton::kConvolution) {
      Instantiate({parts::windows, parts::convolution}, {{"kForm", kernel_.form}});
    } else {
      Add(parts::matrices);
    }
    return {"matmul", "matmul_pieces"};
  }

  Entries AddMerge() {
    const ir::DType element = kernel_.operands[0].dtype;
    const ir::DType key = ir::UnsignedOfSize(SizeOf(Widened(element)));
    Define({{"Key", key},
            {"kKeyBytes", SizeOf(key)},
            {"AsKey", As(key)},
            {"ReadKey", Read(key)},
            {"WriteKey", Write(key)},
            {"ToTerm(x)", Cast(element, Widened(element))},
            {"kRun", kFirstRun},
            {"kDescends", kernel_.skeleton == ir::Skeleton::kTopK},
            {"kPositions", kernel_.skeleton != ir::Skeleton::kSort}});
    Add(parts::merge);
    return {"rank_runs", "merge_lists"};
  }

  Entries AddNonzero() {
    AddState(ir::ReduceOp::kSum, kUInt64, kUInt64);
    Add(parts::nonzero);
    return {"nonzero_count", "nonzero_store"};
  }

  Entries AddGates() {
    Define(
        {{"kMostLayers", ir::kMostAcceleratedLayers},
         {"kCapacity", target_.shared_bytes / 2 / SizeOf(output_)},
         {"MultiplyAdd(x, y, z)", Flushes(output_) ? "Add(Multiply(x, y), z)" : "fma(x, y, z)"},
         {"kChanceBits", ir::kChanceBits},
         {"kKeyInBuffer", kernel_.operands[ir::GatesOperand::kKey].source == ir::Source::kBuffer}});
    Add(parts::gates);
    return {"gates"};
  }

  // Its text does not depend on the kernel's operands.
  Entries AddBytes() {
    Add(parts::bytes);
    if (form_.method == Method::kBytesWrite) {
      Instantiate({parts::bytes_write}, {{"kFewRanges", kFewRanges}});
      return {"bytes_clear", "bytes_claim", "bytes_save", "bytes_write"};
    }
    if (form_.method == Method::kBytesSearch) {
      Add(parts::bytes_search);
      return {"bytes_search_heads", "bytes_search_rests", "bytes_search_results"};
    }
    TENSORD_CHECK(form_.method == Method::kBytesReduce);
    const ir::DType element = form_.term.value_or(kUInt8);
    const ir::ReduceOp op = ir::ReductionOf(bytes::Form{kernel_.form});
    const ir::DType reduced = ir::ReducedDType(op, element);
    AddState(op, reduced, element);
    Instantiate({parts::bytes_reduce}, {{"kTermBytes", SizeOf(element)},
                                        {"AsElement", As(element)},
                                        {"kResultBytes", SizeOf(reduced)},
                                        {"WriteResult", Write(reduced)}});
    return {"bytes_reduce", "bytes_reduce_states"};
  }

  const ir::Kernel& kernel_;
  const Form& form_;
  const Target& target_;
  const ir::DType output_ = OutputOf(kernel_);
  std::string text_ = "#version 460\n";
};

}  // namespace
}  // namespace tensord::kernels::emit::glsl

namespace tensord::kernels::emit {

Source PrintGlsl(const ir::Kernel& kernel, const Recipe& recipe, const Target& target) {
  const bool is_thin =
      kernel.skeleton == ir::Skeleton::kMatmul && recipe.form.method != Method::kMatmul;
  const ir::Kernel printed = is_thin ? ProductAsReduction(kernel) : kernel;
  return glsl::Shader(printed, recipe.form, target).Print();
}

}  // namespace tensord::kernels::emit
