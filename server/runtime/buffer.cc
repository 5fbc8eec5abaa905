#include "server/runtime/buffer.h"

#include <mutex>
#include <utility>

#include "server/runtime/residency.h"

namespace tensord::runtime {

Buffer::Buffer(Replica replica, int64_t bytes, std::shared_ptr<Account> owner, const Origin& origin)
    : bytes_(bytes),
      residency_(origin.residency),
      owner_(std::move(owner)),
      spilled_(origin.is_spilled),
      blank_(origin.is_blank) {
  owner_->Add(Counter::kAllocations);
  owner_->Add(Counter::kAllocatedBytes, bytes_);
  owner_->Add(Counter::kLiveBytes, bytes_);
  if (replica.block->is_on_host()) {
    host_ = std::move(replica);
  } else {
    residency_->Admit(*this, std::move(replica));
  }
}

Buffer::~Buffer() {
  if (residency_ != nullptr) residency_->Forget(*this);
  owner_->Add(Counter::kLiveBytes, -bytes_);
}

void Buffer::ChargeTo(std::shared_ptr<Account> account) {
  if (account == owner_) return;
  owner_->Add(Counter::kLiveBytes, -bytes_);
  account->Add(Counter::kLiveBytes, bytes_);
  std::unique_lock<std::mutex> lock;
  if (residency_ != nullptr) lock = std::unique_lock(residency_->mutex_);
  owner_.swap(account);
}

Buffer::Whereabouts Buffer::whereabouts() const {
  return residency_ != nullptr ? residency_->WhereaboutsOf(*this) : Whereabouts{true, false};
}

BlockPtr Buffer::AnyBlock() const {
  return residency_ != nullptr ? residency_->AnyBlockOf(*this) : host_.block;
}

}  // namespace tensord::runtime
