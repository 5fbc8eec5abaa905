#include "kernels/cuda/staging.h"

#include <optional>
#include <utility>

#include "kernels/arithmetic.h"

namespace tensord::kernels::cuda {
namespace {

constexpr int64_t kAlignment = 256;

// The first gap of that size at or after `start`, which is not inside a block.
std::optional<int64_t> FindGap(const std::map<int64_t, int64_t>& held, int64_t start,
                               int64_t bytes) {
  for (auto next = held.lower_bound(start); next != held.end(); ++next) {
    if (next->first - start >= bytes) break;
    start = next->second;
  }
  return start + bytes <= StagingRing::kBytes ? std::optional(start) : std::nullopt;
}

}  // namespace

absl::Status StagingRing::Start(Allocator& allocator) {
  auto twin = allocator.Allocate(kBytes);
  if (!twin.ok()) return twin.status();
  twin_ = *std::move(twin);
  return driver().cuMemHostAlloc(pinned_.out(), kBytes, 0);
}

std::shared_ptr<const StagingRing::Block> StagingRing::Take(int64_t bytes) {
  bytes = RoundUp(bytes, kAlignment);
  const std::lock_guard lock(mutex_);
  // An idle ring starts over, where the host's cache is warm.
  if (held_.empty()) head_ = 0;
  std::optional<int64_t> start = FindGap(held_, head_, bytes);
  if (!start) start = FindGap(held_, 0, bytes);
  if (!start) return nullptr;
  head_ = *start + bytes;
  const auto entry = held_.emplace(*start, head_).first;
  return {new Block{static_cast<std::byte*>(*pinned_) + *start, AddressOf({*twin_, *start})},
          [this, entry](const Block* block) {
            delete block;
            const std::lock_guard releasing(mutex_);
            held_.erase(entry);
          }};
}

}  // namespace tensord::kernels::cuda
