// A kernel with its geometry and a description of its data, built without the planner.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/emit/recipe.h"

namespace tensord::test {

using Bytes = std::vector<std::byte>;

template <typename T>
Bytes BytesOf(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

struct View {
  ir::Strides strides;
  // Unused elements before the lowest in its buffer. They spoil its alignment.
  int64_t lead = 0;
  // An index moves it by `index_stride`, fewer than `index_side` times.
  int64_t index_stride = 0;
  int64_t index_side = 1;
  // Its values are whole numbers between these, so sums of them are exact in any order.
  int64_t low = -9;
  int64_t high = 9;
  // This share of them is instead NaN, an infinity or an end of the dtype's range.
  double extremes = 0;
  uint64_t scalar = 0;
  // If there are any, they take the place of random values, from the lowest element on.
  Bytes data;
};

View Dense(const ir::Shape& shape);
View ColumnMajor(const ir::Shape& shape);
View Lead(View view, int64_t lead);
View Between(View view, int64_t low, int64_t high, double extremes = 0);

struct Job {
  Job(ir::Skeleton skeleton, ir::Shape shape, int column_rank = 0);

  // Each returns the position of its instruction.
  int Load(ir::DType dtype, View view, bool per_row = false);
  int Position(ir::Strides strides);
  int Scalar(ir::DType dtype, int64_t value, bool per_row = false);
  int Apply(ir::ScalarOp op, const std::vector<int>& args);
  int Cast(int value, ir::DType dtype);
  int Bitcast(int value, ir::DType dtype);
  int Check(int index, int64_t side);
  int Gather(ir::DType dtype, View view, int index);
  int Reduce(ir::ReduceOp op, int value);
  int Expand(int value);
  void Scatter(int value, int index);

  uint16_t AddOperand(ir::Source source, ir::DType dtype, View view);
  // Dense over the rows, and 0 along the columns.
  View PerRow() const;
  ir::DType OutputType() const;
  // With strides alone, which point into this job.
  std::vector<kernels::Argument> Arguments() const;
  kernels::Geometry GeometryOf(const std::vector<kernels::Argument>& arguments) const;
  kernels::emit::Recipe RecipeFor(int multiprocessors, int64_t shared_bytes = 227 << 10) const;
  std::string Describe() const;

  ir::Kernel kernel;
  ir::Shape shape;
  int row_rank;
  std::vector<View> operands;
  View output;
  int64_t k = 0;
  ir::Dims parameters;
  // The operand whose memory is also the output's.
  std::optional<int> overwrites;
  // How far a float result may be from the CPU's, as a share of 1 plus its size.
  double tolerance = 0;

 private:
  int Append(ir::Instruction step);
};

}  // namespace tensord::test
