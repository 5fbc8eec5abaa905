#include "tensord/batch.h"

#include "client/cpp/reject.h"

namespace tensord {

Batch::Ref Batch::AddSlot(Slot slot) {
  slots_.push_back(std::move(slot));
  return {slots_.size() - 1};
}

size_t Batch::IndexOf(Ref value) const {
  if (value.index >= slots_.size()) client::Reject(ErrorKind::kOther, "the Ref is another batch's");
  return value.index;
}

Batch::Ref Batch::Input(Tensor tensor) { return AddSlot({.input = std::move(tensor)}); }

Batch::Ref Batch::Input(Array array, std::string device) {
  if (array.bytes().data() == nullptr)
    client::Reject(ErrorKind::kOther, "the array was moved from");
  const auto held = std::make_shared<const Array>(std::move(array));
  return AddSlot({.input = Inline{held->type(), held, std::move(device)}});
}

Batch::Ref Batch::Placeholder(TensorType type, std::string device) {
  return AddSlot({.input = Inline{std::move(type), nullptr, std::move(device)}});
}

Batch::Ref Batch::Parameter(std::string name, std::optional<TensorType> type) {
  return AddSlot({.input = Formal{std::move(name), std::move(type)}});
}

Batch::Ref Batch::Add(std::string op, std::vector<Argument> arguments, Attributes attributes,
                      std::string device) {
  return AddWithResults(1, std::move(op), std::move(arguments), std::move(attributes),
                        std::move(device))[0];
}

std::vector<Batch::Ref> Batch::AddWithResults(size_t result_count, std::string op,
                                              std::vector<Argument> arguments,
                                              Attributes attributes, std::string device) {
  std::vector<Ref> results;
  while (results.size() < result_count) results.push_back(AddSlot({}));
  ops_.push_back(
      {std::move(op), std::move(arguments), std::move(attributes), std::move(device), results});
  return results;
}

void Batch::Fetch(Ref value) { slots_[IndexOf(value)].fetch = true; }
void Batch::Keep(Ref value) { slots_[IndexOf(value)].keep = true; }

void BatchResult::ThrowMissing(Batch::Ref value, const char* request) const {
  if (const auto error = errors_.find(value); error != errors_.end()) throw Error(error->second);
  client::Reject(ErrorKind::kOther, "the value is not in the result: call Batch::{} on it",
                 request);
}

const Array& BatchResult::array(Batch::Ref value) const {
  if (!arrays_.contains(value)) ThrowMissing(value, "Fetch");
  return arrays_.at(value);
}

const Tensor& BatchResult::tensor(Batch::Ref value) const {
  if (!tensors_.contains(value)) ThrowMissing(value, "Keep");
  return tensors_.at(value);
}

}  // namespace tensord
