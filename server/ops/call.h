#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/lru_cache.h"
#include "server/graph/graph.h"
#include "server/graph/literal.h"
#include "server/ops/signature.h"

namespace tensord::ops {

using Operand = std::variant<graph::Value, graph::Literal>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

// What an op had the daemon read back, with the values that it carried over that wait.
struct Measurement {
  int64_t size = 0;
  graph::Values carried;
};

// Thrown by Call::Measure. It never gets past the registry.
struct Barrier {
  // The size, and then what is carried.
  graph::Values values;
};

// Programs that have been lowered for arguments of certain types.
using TraceCache = kernels::LruCache<const graph::Subgraph>;

// Where an op stands.
struct Surroundings {
  // In a batch: what it waited for, if it has.
  const Measurement* measurement = nullptr;
  // In a batch.
  TraceCache* traces = nullptr;
  // In a program that draws: the key of this run of it, and the op's place in it.
  std::optional<graph::Value> key;
  uint64_t position = 0;
  bool in_program = false;
};

// One use of an op, as its formula sees it. Whatever a client got wrong is rejected, here or by an
// accessor; a name that the signature lacks is our own bug.
class Call {
 public:
  // Checks the operands and attributes against the signature. All must outlive the call.
  Call(graph::Graph& graph, const Signature& signature, std::span<const Operand> operands,
       const Attributes& attributes, const Surroundings& surroundings);

  graph::Graph& graph() const { return graph_; }
  const Signature& signature() const { return signature_; }
  std::span<const Operand> operands() const { return operands_; }
  const OperandSpec& Spec(size_t position) const;

  // Null inside a program.
  TraceCache* traces() const { return surroundings_.traces; }

  // The dtype of the promoted operands together.
  ir::DType dtype() const { return dtype_; }
  // An operand, in the dtype that its type in the signature calls for, or else in `dtype`.
  graph::Value Input(std::string_view name) const;
  graph::Value Input(std::string_view name, ir::DType dtype) const;
  // Whether an optional operand was given.
  bool HasInput(std::string_view name) const { return Find(name) < operands_.size(); }
  // An operand as it came.
  const Operand& Raw(std::string_view name) const { return operands_[Find(name)]; }
  // All the operands that a name stands for.
  graph::Values Inputs(std::string_view name) const;
  ir::Dims Positions(std::string_view name) const;

  bool Has(std::string_view name) const { return Lookup(name) != nullptr; }
  bool Bool(std::string_view name) const { return std::get<bool>(Scalar(name)); }
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const { return graph::ToDouble(Scalar(name)); }
  const graph::Literal& Scalar(std::string_view name) const;
  // At most one for each axis that a tensor may have.
  ir::Dims Ints(std::string_view name) const;
  // Any number.
  ir::Dims List(std::string_view name) const;
  ir::DType DType(std::string_view name) const { return std::get<ir::DType>(*Lookup(name)); }
  std::string_view Choice(std::string_view name) const {
    return std::get<std::string>(*Lookup(name));
  }
  std::string_view Text(std::string_view name) const { return Choice(name); }
  const Program& Callee(std::string_view name) const {
    return *std::get<NamedProgram>(*Lookup(name)).program;
  }
  // The uint64 that the op's random numbers follow from, as a constant or in every element of
  // `shape`: its attribute `seed`, or with none a fresh one.
  graph::Value Key(const ir::Shape& shape = {}) const;
  // An axis of x, counted from the front; with `added`, of what has so many more axes than x.
  int Axis(std::string_view name, graph::Value x, int added = 0) const;
  // Distinct axes of x; all of them if the attribute is absent.
  ir::Dims Axes(std::string_view name, graph::Value x, int added = 0) const;

  // The number in an int64 of one element, for a shape that depends on data. Once at most: the
  // batch runs up to here, and then the formula starts over and is told the number. Of what it
  // built before, it must use only the operands and `carried`, or the work is done twice.
  int64_t Measure(graph::Value size, std::initializer_list<graph::Value*> carried = {}) const;
  bool CanMeasure() const { return !surroundings_.in_program; }

 private:
  void CheckOperandCount() const;
  void CheckAttributes() const;
  void Promote();
  void CheckOperand(size_t position) const;

  size_t Find(std::string_view name) const;
  graph::Value As(size_t position, ir::DType dtype) const;
  graph::Value At(size_t position) const;
  const Attribute* Lookup(std::string_view name) const;

  graph::Graph& graph_;
  const Signature& signature_;
  std::span<const Operand> operands_;
  const Attributes& attributes_;
  const Surroundings& surroundings_;
  ir::DType dtype_ = ir::DType::kBool;
};

// A tensor's dtype, or a literal's default one.
ir::DType DTypeOf(const Operand& operand);
// As Call::Axis.
int CheckAxis(int64_t axis, graph::Value x, int added = 0);

}  // namespace tensord::ops
