#include "server/runtime/bundle.h"

#include <mutex>
#include <utility>

#include "server/runtime/limits.h"
#include "server/runtime/residency.h"

namespace tensord::runtime {

// The deleter of a pointer that stands for one claim on a buffer. Views copy the pointer, so the
// claim lasts as long as the last of them.
class BufferClaim {
 public:
  static std::shared_ptr<Buffer> Make(std::shared_ptr<Buffer> buffer,
                                      std::shared_ptr<Account> account, Role role) {
    // A claim on a claim would keep the first one's account paying.
    if (const auto* other = std::get_deleter<BufferClaim>(buffer)) {
      buffer = std::shared_ptr(other->buffer_);
    }
    Buffer* const claimed = buffer.get();
    return {claimed, BufferClaim(std::move(buffer), std::move(account), role)};
  }

  void operator()(Buffer* /*claimed*/) {
    const std::shared_ptr<Buffer> buffer = std::move(buffer_);
    const std::lock_guard lock(mutex_);
    rank_->erase(entry_);
    if (buffer.use_count() > 1) Recharge(*buffer);
  }

 private:
  BufferClaim(std::shared_ptr<Buffer> buffer, std::shared_ptr<Account> account, Role role)
      : buffer_(std::move(buffer)) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Buffer::Claims>& claims = buffer_->claims_;
    if (claims == nullptr)
      claims = std::make_unique<Buffer::Claims>(Buffer::Claims{buffer_->owner()});
    buffer_->frozen_ = true;
    rank_ = role == Role::kPublisher ? &claims->publishers : &claims->readers;
    entry_ = rank_->insert(rank_->end(), std::move(account));
    Recharge(*buffer_);
  }

  static void Recharge(Buffer& buffer) {
    const auto& [maker, publishers, readers] = *buffer.claims_;
    const Buffer::Accounts& first = publishers.empty() ? readers : publishers;
    buffer.ChargeTo(first.empty() ? maker : first.front());
  }

  // For the claims on all buffers.
  static inline std::mutex mutex_;

  std::shared_ptr<Buffer> buffer_;
  Buffer::Accounts* rank_;
  Buffer::Accounts::iterator entry_;
};

namespace {

// With its claim.
constexpr int64_t kBoundTensorBytes = sizeof(Tensor) + 128;

absl::Status BringToAccelerator(Buffer& buffer) {
  Residency& residency = *buffer.residency();
  const Residency::Turn turn(residency);
  if (const Pause pause = turn.Await()) pause->Wait().IgnoreError();
  while (true) {
    const absl::StatusOr<Pause> pause = residency.Bring(buffer);
    if (!pause.ok() || !*pause) return pause.status();
    if (absl::Status status = (*pause)->Wait(); !status.ok()) return status;
  }
}

struct PinnedBuffers {
  ~PinnedBuffers() {
    for (const auto& buffer : buffers) buffer->residency()->Unpin(*buffer);
  }

  std::vector<std::shared_ptr<Buffer>> buffers;
};

}  // namespace

absl::StatusOr<BundlePtr> Claim(const Bundle& bundle, const std::shared_ptr<Account>& account,
                                Role role) {
  int64_t bytes = 0;
  if (bundle.program != nullptr) {
    bytes = bundle.program_bytes + kBoundTensorBytes * std::ssize(bundle.tensors);
    absl::Status room = CheckLimit(
        account->Get(Counter::kProgramBytes) + bytes, kMaxProgramBytesPerSession,
        role == Role::kReader ? "bytes of programs in a session" : "bytes of published programs");
    if (!room.ok()) return room;
  }
  auto charge = Charge::Take(account, Counter::kProgramBytes, bytes);
  if (!charge.ok()) return charge.status();
  std::shared_ptr<Bundle> copy = MakeCharged<Bundle>(*std::move(charge), bundle);
  for (Tensor& tensor : copy->tensors) {
    tensor.storage.buffer = BufferClaim::Make(std::move(tensor.storage.buffer), account, role);
  }
  return BundlePtr(std::move(copy));
}

absl::StatusOr<std::shared_ptr<void>> Pin(const Bundle& bundle, const Bundle* replaced) {
  std::vector<const Buffer*> leaving;
  if (replaced != nullptr) {
    for (const Tensor& tensor : replaced->tensors) leaving.push_back(tensor.storage.buffer.get());
  }
  auto pinned = std::make_shared<PinnedBuffers>();
  for (const Tensor& tensor : bundle.tensors) {
    const std::shared_ptr<Buffer>& buffer = tensor.storage.buffer;
    if (buffer->residency() == nullptr) continue;
    if (absl::Status room = buffer->residency()->Pin(*buffer, leaving); !room.ok()) return room;
    pinned->buffers.push_back(buffer);
  }
  for (const auto& buffer : pinned->buffers) {
    if (absl::Status status = BringToAccelerator(*buffer); !status.ok()) return status;
  }
  return std::shared_ptr<void>(std::move(pinned));
}

}  // namespace tensord::runtime
