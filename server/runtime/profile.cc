#include "server/runtime/profile.h"

#include <utility>

namespace tensord::runtime {

void Profile::Add(Span span) {
  constexpr size_t kSpansPerCharge = 256;
  constexpr int64_t kChargeBytes = kSpansPerCharge * (sizeof(Span) + 64);
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  // It is a reply, but must leave the quota's headroom to batches.
  if (dropped_ == 0 && spans_.size() < kMaxSpans && spans_.size() % kSpansPerCharge == 0 &&
      account_->quota()->CheckRoom(Counter::kLiveBytes, kChargeBytes).ok()) {
    charges_.emplace_back(account_, Counter::kUnreadBytes, kChargeBytes);
  }
  if (spans_.size() == charges_.size() * kSpansPerCharge) {
    ++dropped_;
  } else {
    spans_.push_back(std::move(span));
  }
}

void Profile::AddAt(const kernels::Fence& fence, Span span) {
  fence.Then([weak = weak_from_this(), span = std::move(span)]() mutable {
    span.end = Clock::now();
    if (const auto self = weak.lock()) self->Add(std::move(span));
  });
}

void Profile::Stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
}

void ProfileCopy(const Account& account, const kernels::Fence& fence, std::string_view name,
                 int64_t bytes, Profile::Clock::time_point start) {
  const std::shared_ptr<Profile> profile = account.profile();
  if (profile == nullptr) return;
  profile->AddAt(fence, {.kind = Profile::Span::Kind::kCopy,
                         .name = std::string(name),
                         .start = start,
                         .bytes = bytes});
}

}  // namespace tensord::runtime
