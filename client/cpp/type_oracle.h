#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/link.h"
#include "client/cpp/type_rules.h"

namespace tensord::client {

// The two sources of an op's result types: the published rules and, where they cannot tell, the
// daemon, whose answers it remembers. Thread-safe.
class TypeOracle {
 public:
  // Fetches the rules.
  TypeOracle(Link& link, Deadline deadline);

  const TypeRules& rules() const { return rules_; }

  // Throws if the call does not fit the op.
  std::vector<TensorType> Infer(std::string_view name, std::span<const OperandType> operands,
                                const Attributes& attributes);

 private:
  Link& link_;
  const TypeRules rules_;

  std::mutex mutex_;
  // By serialized request.
  std::map<std::string, std::vector<TensorType>> inferred_;
  size_t inferred_bytes_ = 0;
};

}  // namespace tensord::client
