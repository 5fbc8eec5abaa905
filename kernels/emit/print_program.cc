// Instruction N is `vN` for one element or row. For a whole tile it is `xN` if it comes from
// memory, and `yN` if it was computed.
#include "kernels/emit/print_program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "kernels/emit/program.h"

namespace tensord::kernels::emit {
namespace {

std::string Say(std::string_view phrase, const auto&... args) {
  return fmt::format(fmt::runtime(phrase), args...);
}

class ProgramPrinter {
 public:
  ProgramPrinter(const ir::Kernel& kernel, const Form& form, const Language& language)
      : kernel_(kernel), form_(form), say_(language), store_of_(kernel.program.size(), -1) {}

  std::string Print() && {
    if (form_.method == Method::kRow) {
      RowFunction();
    } else if (form_.method == Method::kMap) {
      TileFunction(Last(kernel_));
    } else if (form_.method == Method::kScatter) {
      TileFunction(kernel_.program.back().args[0]);
      Open(say_.index_function);
      ReturnAtSite(kernel_.program.back().args[1], {});
    } else {
      const int reduce = Find(kernel_, Kind::kReduce);
      TileFunction(At(reduce).args[0]);
      Open(say_.finish_function, reduce);
      ReturnAtSite(Last(kernel_), Only(reduce));
    }
    return std::move(text_);
  }

 private:
  const ir::Instruction& At(int value) const { return kernel_.program[value]; }
  std::string_view TypeOf(int value) const { return say_.type(At(value).dtype); }

  std::vector<int> InOrder(const Values& values) const {
    std::vector<int> list;
    for (int value = 0; value <= Last(kernel_); ++value) {
      if (values[value]) list.push_back(value);
    }
    return list;
  }

  void Line(std::string_view phrase, const auto&... args) {
    if (phrase.empty()) return;
    text_.append(2 * depth_, ' ');
    text_ += Say(phrase, args...);
    text_ += '\n';
  }

  void Open(std::string_view phrase, const auto&... args) {
    Line("{} {{", Say(phrase, args...));
    ++depth_;
  }

  void Close() {
    --depth_;
    Line("}}");
  }

  void Define(int value, std::string_view expression) {
    Line("const {} v{} = {};", TypeOf(value), value, expression);
  }

  void DefineLoaded(int value, std::string_view expression) {
    Line(say_.define_loaded, TypeOf(value), Say("x{}", value), expression);
  }

  bool IsCheck(int value) const {
    return At(value).kind == Kind::kScalar && At(value).op == ir::ScalarOp::kCheckIndex;
  }

  void DeclareChecks(const Values& values) {
    for (const int value : InOrder(values)) {
      if (IsCheck(value)) Line(say_.declare_check, At(value).operand);
    }
  }

  // Of an instruction that touches no memory. A check reports only if the element `exists`.
  std::string Expression(int value, std::string_view exists) const {
    const ir::Instruction& step = At(value);
    if (step.kind == Kind::kLoad) return Say(say_.scalar, step.operand);
    if (step.kind == Kind::kExpand) return fmt::format("v{}", step.args[0]);
    const std::string arguments = fmt::format("v{}", fmt::join(step.args, ", v"));
    if (IsCheck(value)) return Say(say_.check, step.operand, Say("{}, {}", arguments, exists));
    return say_.call(step, At(step.args[0]).dtype, arguments);
  }

  // Defines `root`, and what it needs beyond `defined`, for the one element or row at `site`.
  void ComputeAtSite(int root, Values& defined) {
    const Values values = Slice(kernel_, Only(root), defined) & ~defined;
    DeclareChecks(values);
    for (const int value : InOrder(values)) {
      const ir::Instruction& step = At(value);
      if (step.kind == Kind::kGather) {
        Define(value, Say(say_.gather, step.operand, "site", Say("v{}", step.args[0])));
      } else if (Reads(kernel_, value)) {
        Define(value, Say(say_.load, step.operand, "site"));
      } else {
        Define(value, Expression(value, say_.site_exists));
      }
    }
    defined |= values;
  }

  void ReturnAtSite(int result, Values defined) {
    ComputeAtSite(result, defined);
    Line("return v{};", result);
    Close();
  }

  // A loop over the lanes that fills `y{result}`, and the stores of `saved`. Values in `earlier`
  // are in stores already, or belong to the row.
  void LaneLoop(int result, const Values& saved, const Values& earlier) {
    const Values roots = Only(result) | saved;
    Line(say_.declare_lanes, TypeOf(result), Say("y{}", result));
    Open("UNROLL for (int i = 0; i < kLanes; ++i)");
    for (const int value :
         InOrder(Slice(kernel_, roots, earlier | OfKind(kernel_, Kind::kGather)))) {
      if (earlier[value]) {
        if (store_of_[value] >= 0)
          Define(value, fmt::format("store{}[round][i]", store_of_[value]));
      } else if (Reads(kernel_, value)) {
        Define(value, fmt::format("x{}[i]", value));
      } else {
        Define(value, Expression(value, say_.lane_exists));
      }
    }
    for (const int value : InOrder(saved))
      Line("store{}[round][i] = v{};", store_of_[value], value);
    Line("y{0}[i] = v{0};", result);
    Close();
  }

  // Leaves `y{result}`. The loads come first, so that all are in flight together. Each gather then
  // has a loop for its indices, and the compiler merges what two loops share.
  void ComputeTile(int result, const Values& values, const Values& earlier) {
    Values saved;
    Values filled;
    DeclareChecks(values);
    for (const int value : InOrder(values)) {
      saved[value] = store_of_[value] >= 0;
      if (At(value).kind == Kind::kLoad && Reads(kernel_, value)) {
        DefineLoaded(value, Say(say_.load, At(value).operand, "tile"));
      }
    }
    for (const int value : InOrder(values & OfKind(kernel_, Kind::kGather))) {
      const int index = At(value).args[0];
      if (!filled[index]) LaneLoop(index, {}, earlier);
      filled.set(index);
      DefineLoaded(value, Say(say_.gather, At(value).operand, "tile", Say("y{}", index)));
    }
    LaneLoop(result, saved, earlier);
  }

  void TileFunction(int result) {
    Open(say_.tile_function, TypeOf(result));
    ComputeTile(result, Slice(kernel_, Only(result)), {});
    Line("return y{};", result);
    Close();
  }

  void RowFunction() {
    const Sweeps sweeps(kernel_);
    store_of_ = sweeps.store_of;
    Open(say_.row_function);
    for (size_t store = 0; store < sweeps.stores.size(); ++store) {
      Line(say_.declare_store, say_.type(sweeps.stores[store]), Say("store{}", store));
    }
    Values defined;
    Values earlier = ~sweeps.varying;
    for (const auto& [reduce, result, computes] : sweeps.sweeps) {
      for (const int value : InOrder(Slice(kernel_, Only(result), earlier) & ~sweeps.varying)) {
        ComputeAtSite(value, defined);
      }
      if (reduce >= 0) {
        Line(say_.start_state, say_.state(At(reduce).reduction, At(result).dtype), reduce);
      }
      Open("{} for (int round = 0; round < kRounds; ++round)",
           form_.unrolled ? "UNROLL" : "ROLLED");
      Line(say_.take_round);
      ComputeTile(result, computes, earlier);
      if (reduce >= 0) {
        Line("AbsorbTile(state{}, tile, y{});", reduce, result);
        Close();
        Define(reduce, Say(say_.merge_team, reduce));
        defined.set(reduce);
      } else {
        Line(say_.store, "tile", Say("y{}", result));
        Close();
      }
      earlier |= computes;
    }
    if (kernel_.program.back().per_row) {
      Line(say_.leave_to_leader);
      ComputeAtSite(Last(kernel_), defined);
      Line(say_.store, "site", Say("v{}", Last(kernel_)));
    }
    Close();
  }

  const ir::Kernel& kernel_;
  const Form& form_;
  const Language& say_;
  std::vector<int> store_of_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string PrintProgram(const ir::Kernel& kernel, const Form& form, const Language& language) {
  return ProgramPrinter(kernel, form, language).Print();
}

}  // namespace tensord::kernels::emit
