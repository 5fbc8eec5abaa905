#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "server/graph/graph.h"
#include "server/graph/literal.h"
#include "server/ops/signature.h"

namespace tensord::ops {

using Operand = std::variant<graph::Value, graph::Literal>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

// One use of an op, as its formula sees it. Whatever a client got wrong is rejected, here or by an
// accessor; a name that the signature lacks is our own bug.
class Call {
 public:
  // Checks the operands and attributes against the signature. All must outlive the call.
  Call(graph::Graph& graph, const Signature& signature, std::span<const Operand> operands,
       const Attributes& attributes);

  graph::Graph& graph() const { return graph_; }

  // The dtype of the promoted operands together.
  ir::DType dtype() const { return dtype_; }
  // An operand, in the dtype that its type in the signature calls for, or else in `dtype`.
  graph::Value Input(std::string_view name) const;
  graph::Value Input(std::string_view name, ir::DType dtype) const;
  // An operand as it came.
  const Operand& Raw(std::string_view name) const { return operands_[Find(name)]; }
  // The variadic operands.
  graph::Values Inputs(std::string_view name) const;
  ir::Dims Positions(std::string_view name) const;

  bool Has(std::string_view name) const { return Lookup(name) != nullptr; }
  bool Bool(std::string_view name) const { return std::get<bool>(Scalar(name)); }
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const { return graph::ToDouble(Scalar(name)); }
  const graph::Literal& Scalar(std::string_view name) const;
  ir::Dims Ints(std::string_view name) const;
  ir::DType DType(std::string_view name) const { return std::get<ir::DType>(*Lookup(name)); }
  // An axis of x, counted from the front.
  int Axis(std::string_view name, graph::Value x) const;
  // Distinct axes of x; all of them if the attribute is absent.
  ir::Dims Axes(std::string_view name, graph::Value x) const;

 private:
  void CheckOperandCount() const;
  void CheckAttributes() const;
  void Promote();
  void CheckOperand(size_t position) const;

  size_t Find(std::string_view name) const;
  const OperandSpec& Spec(size_t position) const;
  graph::Value As(size_t position, ir::DType dtype) const;
  const Attribute* Lookup(std::string_view name) const;

  graph::Graph& graph_;
  const Signature& signature_;
  std::span<const Operand> operands_;
  const Attributes& attributes_;
  ir::DType dtype_ = ir::DType::kBool;
};

// A tensor's dtype, or a literal's default one.
ir::DType DTypeOf(const Operand& operand);

}  // namespace tensord::ops
