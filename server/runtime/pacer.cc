#include "server/runtime/pacer.h"

namespace tensord::runtime {
namespace {

// Time alone can bring a tenant's turn, while another's kernel runs on.
constexpr auto kLookAgain = std::chrono::milliseconds(1);

}  // namespace

Pacer::~Pacer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

Pacer::Pass Pacer::Issue(const Tenant& tenant, const void* stream, bool at_once) {
  const std::shared_ptr<Rota::Leg> leg(new Rota::Leg{tenant, stream}, [this](Rota::Leg* own) {
    Return(*own);
    delete own;
  });
  const std::lock_guard lock(mutex_);
  rota_.AdvanceTo(Clock::now());
  rota_.Add(*leg);
  if (at_once || rota_.Next() == leg.get()) {
    rota_.Start(*leg);
  } else {
    leg->admitted = kernels::Fence::Pending();
    wake_.notify_one();
  }
  return leg;
}

void Pacer::Return(Rota::Leg& leg) {
  const std::lock_guard lock(mutex_);
  rota_.AdvanceTo(Clock::now());
  rota_.Remove(leg);
  if (rota_.has_line()) wake_.notify_one();
}

// On a thread of its own, so that no batch resumes in the middle of another's step.
void Pacer::AdmitWaiting() {
  for (std::unique_lock lock(mutex_); !stopping_;) {
    rota_.AdvanceTo(Clock::now());
    if (Rota::Leg* next = rota_.Next()) {
      rota_.Start(*next);
      const kernels::Fence admitted = next->admitted;
      lock.unlock();
      admitted.Signal();
      lock.lock();
    } else if (rota_.has_line()) {
      wake_.wait_for(lock, kLookAgain);
    } else {
      wake_.wait(lock);
    }
  }
}

}  // namespace tensord::runtime
