#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/cpp/shape_rules.h"
#include "tensord/v1/service.pb.h"

namespace tensord::client {

// Works out an op's result types from what `ListOps` publishes. Immutable.
class TypeRules {
 public:
  explicit TypeRules(const v1::ListOpsResponse& registry);

  // Null if the daemon has no such op.
  const v1::OpInfo* Find(std::string_view name) const;

  // Nothing if only the daemon can tell. Throws if the call does not fit the op. Whether a
  // literal's value or an unknown side fits is left to the daemon.
  std::optional<std::vector<TensorType>> Apply(std::string_view name,
                                               std::span<const OperandType> operands,
                                               const Attributes& attributes) const;

  // Whether the op takes a seed, and these attributes give none.
  bool LacksSeed(std::string_view name, const Attributes& attributes) const;

  // The two ways in which a call comes to float32 or complex64 only because it names no dtype. It
  // makes numbers from nothing, and this is what it gets for leaving out the attribute `dtype`:
  std::optional<DType> InexactFallback(std::string_view name, const Attributes& attributes) const;
  // Or it promotes literals alone, and this one decides. The tensors' types are not read.
  std::optional<size_t> LoneInexact(std::string_view name, std::span<const OperandType> operands,
                                    const Attributes& attributes) const;

 private:
  struct Op {
    v1::OpInfo info;
    Attributes defaults;
    std::map<DType, DType> result_dtypes;
    bool takes_seed = false;
    bool runs_program = false;
  };

  DType Promote(const v1::OpInfo& info, std::span<const OperandType> operands) const;
  // Nothing if only the daemon can tell.
  std::optional<DType> ResultDType(const Op& op, const OpCall& call) const;

  std::map<std::string, Op, std::less<>> ops_;
  std::map<std::pair<DType, DType>, DType> promotions_;
  std::map<DType, DType> with_int_;
  std::map<DType, DType> with_float_;
  std::map<DType, DType> with_complex_;
};

// The same question, for the daemon.
v1::InferRequest MakeInferRequest(std::string_view name, std::span<const OperandType> operands,
                                  const Attributes& attributes);

}  // namespace tensord::client
