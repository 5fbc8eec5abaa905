#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/ops/statement.h"

namespace tensord::ops {

inline constexpr int kMaxProgramDepth = 32;

// Ops that a client has stored. Immutable.
class Program {
 public:
  struct Parameter {
    Handle handle = 0;
    std::string name;
    std::optional<ir::TensorType> type;
  };

  // The program is written for one entry, and a call may bring any number along this axis.
  struct Batching {
    uint32_t axis = 0;
    // So many first parameters have the axis, and so have all results.
    uint32_t parameters = 0;
  };

  struct Text {
    // Roughly the memory that it takes.
    int64_t bytes() const;

    std::string name;
    std::vector<Parameter> parameters;
    std::vector<Statement> statements;
    std::vector<Handle> results;
    std::optional<Batching> batching;
    // Why it could not be read.
    absl::Status malformed;
  };

  // The programs that it names have been looked up. A flaw in it is kept for those who use it.
  explicit Program(Text text);

  // Its operands and results are positions in a list of the parameters and then all ops' results.
  const Text& text() const { return text_; }
  const absl::Status& flaw() const { return flaw_; }
  // No other program ever has it.
  uint64_t identity() const { return identity_; }
  // Whether it holds a random op with no seed.
  bool draws() const { return draws_; }
  // As messages name them.
  std::string title() const;
  std::string ParameterTitle(size_t position) const;

  // Rejects a flawed program.
  size_t result_count() const;
  void CheckArguments(const graph::Values& arguments) const;
  // With batching: checks a call's arguments, and gives the number of entries that they have.
  int64_t CountEntries(const graph::Values& arguments) const;
  // Adds its ops to the graph. Those with no tensor run on the graph's target. One that draws needs
  // a uint64 scalar as its key.
  graph::Values Apply(graph::Graph& graph, const graph::Values& arguments,
                      std::optional<graph::Value> key) const;

 private:
  absl::Status Check();
  absl::Status Inspect(const Statement& statement);
  void CheckBatching() const;
  void RejectFlaw() const;
  void CheckArity(const graph::Values& arguments) const;
  void CheckArgument(size_t position, const ir::TensorType& given,
                     const ir::TensorType& wanted) const;
  void CheckBatchAxis(const std::string& what, const ir::TensorType& type) const;
  absl::Status Add(size_t position, graph::Graph& graph, const Surroundings& surroundings,
                   graph::Values& values) const;

  Text text_;
  const uint64_t identity_;
  std::vector<const RegisteredOp*> ops_;
  int depth_ = 1;
  bool draws_ = false;
  absl::Status flaw_;
};

}  // namespace tensord::ops
