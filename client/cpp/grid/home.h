#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/grid/expression.h"

namespace tensord::client {

class Core;

// The session and the device of one call's operands, to which it brings those that have none.
class Home {
 public:
  explicit Home(const Tensor& resident);
  // That of the first batch on the daemon. Throws if there is none.
  static Home Of(std::string_view op, std::span<const grid::Items> batches);

  Tensor Upload(std::span<const grid::Value> values, grid::Kind kind);
  // A plain number becomes a literal, any other value an upload, and an expression its ops.
  Operand Bind(const grid::Items& items);
  // For a call that has been checked.
  Tensor Apply(const ItemSignature& op, std::span<const grid::Items> operands,
               std::optional<int64_t> capacity, ItemsType result);

  // These take the caller's word for the results' types, so they never wait. A trace needs every
  // side, so there they ask the daemon for any that is unknown.
  Tensor Record(std::string_view op, std::span<const Operand> operands,
                const Attributes& attributes, TensorType result);
  std::vector<Tensor> RecordSeveral(std::string_view op, std::span<const Operand> operands,
                                    const Attributes& attributes, std::vector<TensorType> results);

  void Eval(std::vector<Tensor> tensors, const WaitOptions& options);
  std::vector<Array> Download(std::vector<Tensor> tensors, const WaitOptions& options);

 private:
  std::shared_ptr<Core> core_;
  const std::string* device_;
  // Expressions may share their parts.
  std::map<const Expression*, Tensor> bound_;
};

// The length of a row is the daemon's affair.
inline TensorType RowsType(int64_t count) { return {DType::kInt32, {count, kUnknownSide}}; }

}  // namespace tensord::client
