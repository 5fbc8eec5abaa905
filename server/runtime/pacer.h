#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "server/runtime/rota.h"

namespace tensord::runtime {

// Keeps an accelerator's Rota, by the real clock. Thread-safe. It outlives its passes.
class Pacer {
 public:
  // A leg may start once its `admitted` has passed, and is charged until the pass is dropped.
  using Pass = std::shared_ptr<const Rota::Leg>;

  Pacer() = default;
  ~Pacer();

  Pass Ask(const Tenant& tenant, const void* stream) { return Issue(tenant, stream, false); }
  // For a leg that cannot wait.
  Pass Demand(const Tenant& tenant, const void* stream) { return Issue(tenant, stream, true); }

 private:
  Pass Issue(const Tenant& tenant, const void* stream, bool at_once);
  void Return(Rota::Leg& leg);
  void AdmitWaiting();

  std::mutex mutex_;
  Rota rota_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_{[this] { AdmitWaiting(); }};
};

}  // namespace tensord::runtime
