#include "client/cpp/fate.h"

#include <grpcpp/client_context.h>

namespace tensord::client {

Fate::Watch::Watch(Fate& fate, grpc::ClientContext& call) : fate_(fate), call_(call) {
  const std::lock_guard lock(fate_.mutex_);
  fate_.calls_.push_back(&call_);
  if (fate_.sealed_) call_.TryCancel();
}

Fate::Watch::~Watch() {
  const std::lock_guard lock(fate_.mutex_);
  std::erase(fate_.calls_, &call_);
}

void Fate::Seal(const Error& error) {
  SealGently(error);
  const std::lock_guard lock(mutex_);
  for (grpc::ClientContext* call : calls_) call->TryCancel();
}

void Fate::SealGently(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (sealed_) return;
  error_ = error;
  sealed_ = true;
}

Error Fate::Judge(const Error& error) {
  if (error.kind() == ErrorKind::kSessionLost || error.kind() == ErrorKind::kDeviceLost) {
    Seal(error);
  }
  return sealed_ ? *error_ : error;
}

void Fate::Check() const {
  if (sealed_) throw Error(*error_);
}

}  // namespace tensord::client
