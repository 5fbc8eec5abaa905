#include "client/cpp/type_oracle.h"

#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

constexpr size_t kMaxInferredBytes = size_t{1} << 20;
constexpr size_t kEntryBytes = 256;

}  // namespace

TypeOracle::TypeOracle(Link& link, Deadline deadline)
    : link_(link),
      rules_(link.Call<v1::ListOpsResponse>("ListOps", v1::ListOpsRequest(), deadline)) {}

std::vector<TensorType> TypeOracle::Infer(std::string_view name,
                                          std::span<const OperandType> operands,
                                          const Attributes& attributes) {
  const v1::InferRequest request = MakeInferRequest(name, operands, attributes);
  std::string key = KeyOf(request);
  std::unique_lock lock(mutex_);
  if (const auto known = inferred_.find(key); known != inferred_.end()) return known->second;
  lock.unlock();

  ++link_.round_trips;
  const auto response = link_.Call<v1::InferResponse>("Infer", request, link_.DeadlineFor());
  if (response.has_error()) throw link_.fate.Judge(FromWire(response.error()));
  std::vector<TensorType> results;
  for (const v1::TensorType& type : response.results()) results.push_back(TypeOf(type));

  lock.lock();
  if (inferred_bytes_ > kMaxInferredBytes) {
    inferred_.clear();
    inferred_bytes_ = 0;
  }
  inferred_bytes_ += key.size() + kEntryBytes;
  inferred_.emplace(std::move(key), results);
  return results;
}

}  // namespace tensord::client
