#include "client/cpp/value.h"

#include "client/cpp/core.h"
#include "client/cpp/reject.h"

namespace tensord::client {

Value::Value(Core& core, uint64_t handle, TensorType type, const std::string& device,
             std::shared_ptr<const std::string> trace)
    : core(core.shared_from_this()),
      handle(handle),
      trace(std::move(trace)),
      type(std::move(type)),
      device(&device) {
  if (this->trace == nullptr) core.handles().Hold();
}

Value::~Value() {
  if (trace == nullptr) core->handles().Release(handle);
  delete learned_.load();
}

const TensorType& Value::known_type() const {
  const TensorType* learned = learned_;
  return learned != nullptr ? *learned : type;
}

void Value::Learn(TensorType actual) const {
  const TensorType* none = nullptr;
  const auto* learned = new TensorType(std::move(actual));
  if (!learned_.compare_exchange_strong(none, learned)) delete learned;
}

const std::shared_ptr<const Value>& Value::Share(const Tensor& tensor) {
  if (!tensor.has_value()) {
    Reject(ErrorKind::kOther, "the tensor holds nothing: it was never assigned, or was moved from");
  }
  return tensor.value_;
}

const std::shared_ptr<const Value>& Value::Share(const Program& program) {
  if (program.value_ == nullptr) Reject(ErrorKind::kOther, "the program was never defined");
  return program.value_;
}

Program Value::WrapProgram(std::shared_ptr<const Value> value) {
  Program program;
  program.value_ = std::move(value);
  return program;
}

Tensor Value::Wrap(std::shared_ptr<const Value> value) {
  Tensor tensor;
  tensor.value_ = std::move(value);
  return tensor;
}

}  // namespace tensord::client
