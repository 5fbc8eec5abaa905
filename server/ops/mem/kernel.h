#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "kernels/bytes/job.h"
#include "server/graph/special.h"

namespace tensord::ops {

// A number, or integers on the device. Neither is structure, but where all are numbers they are
// checked as the graph is built.
using Amount = std::variant<int64_t, graph::Value>;

// One byte kernel. Its buffers have any shape, and count as their bytes in row-major order. The
// amounts, and a fill's values, broadcast together: there is a range for each element of that
// shape.
class RangeKernel {
 public:
  // As kernels::bytes::Operand lists them.
  struct Operands {
    graph::Value first;
    std::optional<graph::Value> second;
    Amount first_offset;
    Amount second_offset;
    Amount count;
  };

  RangeKernel(kernels::bytes::Form form, const Operands& operands);

  // A result for each range.
  graph::Value Read(ir::DType dtype) const;
  // The whole first buffer, as an update.
  graph::Value Write() const;

  kernels::bytes::Job job = {.span = 1};

 private:
  graph::SpecialKernel Describe(const ir::TensorType& type, int64_t work) const;
  // Whether that leaves the device nothing to check.
  bool CheckNow() const;
  graph::Values Inputs(graph::Value first) const;
  graph::Value ForEachRange(const Amount& amount) const;
  graph::Value Spread(graph::Value x) const;

  graph::Value first_;
  std::optional<graph::Value> second_;
  std::array<Amount, 3> amounts_;
  ir::Shape shape_;
};

}  // namespace tensord::ops
