#include "server/runtime/buffer.h"

#include <mutex>
#include <utility>

#include "server/runtime/residency.h"

namespace tensord::runtime {

Buffer::Buffer(Replica replica, Charge charge, const Origin& origin)
    : bytes_(charge.bytes()),
      residency_(origin.residency),
      charge_(std::move(charge)),
      spilled_(origin.is_spilled),
      blank_(origin.is_blank) {
  owner()->Add(Counter::kAllocations);
  owner()->Add(Counter::kAllocatedBytes, bytes_);
  if (replica.block->is_on_host()) {
    host_ = std::move(replica);
  } else {
    residency_->Admit(*this, std::move(replica));
  }
}

Buffer::~Buffer() {
  if (residency_ != nullptr) residency_->Forget(*this);
}

void Buffer::ChargeTo(std::shared_ptr<Account> account) {
  if (account == owner()) return;
  std::unique_lock<std::mutex> lock;
  if (residency_ != nullptr) lock = std::unique_lock(residency_->mutex_);
  charge_ = Charge(std::move(account), Counter::kLiveBytes, bytes_);
}

Buffer::Whereabouts Buffer::whereabouts() const {
  return residency_ != nullptr ? residency_->WhereaboutsOf(*this) : Whereabouts{true, false};
}

BlockPtr Buffer::AnyBlock() const {
  return residency_ != nullptr ? residency_->AnyBlockOf(*this) : host_.block;
}

}  // namespace tensord::runtime
