#include "tests/kernels/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/emit/program.h"

namespace tensord::test {

using ir::DType;
using ir::Source;
using Kind = ir::Instruction::Kind;

namespace {

DType ResultOf(ir::ScalarOp op, DType operand) {
  if (op == ir::ScalarOp::kReal || op == ir::ScalarOp::kImag) return PartOf(operand);
  if (op == ir::ScalarOp::kComplex) return ComplexOf(operand);
  return IsComparison(op) ? DType::kBool : operand;
}

}  // namespace

View Dense(const ir::Shape& shape) { return {ir::DenseStrides(shape)}; }

View ColumnMajor(const ir::Shape& shape) {
  View view = Dense({shape.rbegin(), shape.rend()});
  std::ranges::reverse(view.strides);
  return view;
}

View Lead(View view, int64_t lead) {
  view.lead = lead;
  return view;
}

View Between(View view, int64_t low, int64_t high, double extremes) {
  view.low = low;
  view.high = high;
  view.extremes = extremes;
  return view;
}

Job::Job(ir::Skeleton skeleton, ir::Shape shape, int column_rank)
    : kernel{skeleton},
      shape(std::move(shape)),
      row_rank(static_cast<int>(this->shape.size()) - column_rank),
      output(PerRow()) {}

int Job::Load(DType dtype, View view, bool per_row) {
  return Append({.kind = Kind::kLoad,
                 .dtype = dtype,
                 .per_row = per_row,
                 .operand = AddOperand(Source::kBuffer, dtype, std::move(view))});
}

int Job::Position(ir::Strides strides) {
  const int value = Load(DType::kInt64, {.strides = std::move(strides), .lead = 5});
  kernel.operands.back().source = Source::kPosition;
  return value;
}

int Job::Scalar(DType dtype, int64_t value, bool per_row) {
  View view;
  ir::Dispatch(dtype, [&]<typename T>(T) {
    const T converted = ir::Convert<T>(value);
    std::memcpy(&view.scalar, &converted, sizeof(T));
  });
  const int load = Load(dtype, view, per_row);
  kernel.operands.back().source = Source::kScalar;
  return load;
}

int Job::Apply(ir::ScalarOp op, const std::vector<int>& args) {
  const ir::Instruction& last = kernel.program[args.back()];
  return Append({.kind = Kind::kScalar,
                 .dtype = ResultOf(op, last.dtype),
                 .per_row = last.per_row,
                 .op = op,
                 .args = {args.begin(), args.end()}});
}

int Job::Cast(int value, DType dtype) {
  if (kernel.program[value].dtype == dtype) return value;
  const int cast = Apply(ir::ScalarOp::kCast, {value});
  kernel.program[cast].dtype = dtype;
  return cast;
}

int Job::Bitcast(int value, DType dtype) {
  const int cast = Apply(ir::ScalarOp::kBitcast, {value});
  kernel.program[cast].dtype = dtype;
  return cast;
}

int Job::Check(int index, int64_t side) {
  const int limit = Scalar(DType::kInt64, side, kernel.program[index].per_row);
  const int check = Apply(ir::ScalarOp::kCheckIndex, {index, limit});
  kernel.program[check].operand = AddOperand(Source::kErrorSlot, DType::kInt64, {});
  return check;
}

int Job::Gather(DType dtype, View view, int index) {
  const int gather = Load(dtype, std::move(view), kernel.program[index].per_row);
  kernel.program[gather].kind = Kind::kGather;
  kernel.program[gather].args = {static_cast<uint16_t>(index)};
  return gather;
}

int Job::Reduce(ir::ReduceOp op, int value) {
  const bool position = op == ir::ReduceOp::kArgMin || op == ir::ReduceOp::kArgMax;
  return Append({.kind = Kind::kReduce,
                 .dtype = position ? DType::kInt64 : kernel.program[value].dtype,
                 .per_row = true,
                 .reduction = op,
                 .args = {static_cast<uint16_t>(value)}});
}

int Job::Expand(int value) {
  return Append({.kind = Kind::kExpand,
                 .dtype = kernel.program[value].dtype,
                 .args = {static_cast<uint16_t>(value)}});
}

void Job::Scatter(int value, int index) {
  Append({.kind = Kind::kScatter,
          .dtype = kernel.program[value].dtype,
          .args = {static_cast<uint16_t>(value), static_cast<uint16_t>(index)}});
}

uint16_t Job::AddOperand(Source source, DType dtype, View view) {
  kernel.operands.push_back({source, dtype});
  operands.push_back(std::move(view));
  return operands.size() - 1;
}

View Job::PerRow() const {
  View view = Dense({shape.begin(), shape.begin() + row_rank});
  view.strides.resize(shape.size(), 0);
  return view;
}

DType Job::OutputType() const { return kernels::emit::OutputOf(kernel); }

std::vector<kernels::Argument> Job::Arguments() const {
  std::vector<kernels::Argument> arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Source source = kernel.operands[i].source;
    const bool placed = source == Source::kBuffer || source == Source::kPosition;
    arguments.push_back({.strides = placed ? &operands[i].strides : nullptr,
                         .index_stride = operands[i].index_stride,
                         .scalar = operands[i].scalar});
  }
  return arguments;
}

kernels::Geometry Job::GeometryOf(const std::vector<kernels::Argument>& arguments) const {
  return {shape, row_rank, arguments, {&output.strides, output.index_stride}, k, parameters};
}

kernels::emit::Recipe Job::RecipeFor(int multiprocessors, int64_t shared_bytes) const {
  return kernels::emit::MakeRecipe(kernel, GeometryOf(Arguments()),
                                   {multiprocessors, shared_bytes});
}

std::string Job::Describe() const {
  std::string text = fmt::format("{} to {} over {}, k {}, strides", Name(kernel.skeleton),
                                 Name(OutputType()), ir::ToString(shape), k);
  for (const View& view : operands) text += " " + ir::ToString(view.strides);
  return text;
}

int Job::Append(ir::Instruction step) {
  kernel.program.push_back(std::move(step));
  return static_cast<int>(kernel.program.size()) - 1;
}

}  // namespace tensord::test
