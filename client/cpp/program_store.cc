#include "client/cpp/program_store.h"

#include "client/cpp/core.h"
#include "client/cpp/reject.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

constexpr size_t kMaxRecentPrograms = 256;
constexpr size_t kMaxRecentBytes = size_t{4} << 20;

}  // namespace

Program ProgramStore::Store(v1::Program message, Recorder::Operands uses) {
  // The daemon would refuse the whole batch, with every other op in it.
  if (const size_t limit = core_.link().limits().max_ops_per_batch();
      std::cmp_greater(message.ops_size(), limit)) {
    ThrowExhausted("{}: has {} ops; the limit is {}. A Loop holds its body only once",
                   message.name(), message.ops_size(), limit);
  }
  std::string key = KeyOf(message);
  std::unique_lock lock(mutex_);
  if (const auto known = recent_.find(key); known != recent_.end()) return known->second;
  lock.unlock();

  const auto value = std::make_shared<Value>(core_, core_.handles().Reserve(1), TensorType{},
                                             core_.devices().own());
  message.set_handle(value->handle);
  core_.recorder().Add(core_.current_stream(), std::make_unique<v1::Program>(std::move(message)),
                       std::move(uses), value);
  Program program = Value::WrapProgram(value);

  lock.lock();
  // Once the session has ended, nothing would clear this.
  if (core_.link().fate.sealed()) return program;
  if (recent_.size() >= kMaxRecentPrograms || recent_bytes_ > kMaxRecentBytes) {
    recent_.clear();
    recent_bytes_ = 0;
  }
  recent_bytes_ += key.size();
  recent_.emplace(std::move(key), program);
  return program;
}

void ProgramStore::Clear() {
  const std::lock_guard lock(mutex_);
  recent_.clear();
  recent_bytes_ = 0;
}

}  // namespace tensord::client
