#include "server/rpc/outbox.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "server/rpc/encode.h"
#include "server/rpc/raw.h"
#include "server/rpc/reply.h"
#include "server/rpc/streams.h"

namespace tensord::rpc {
namespace {

// Batches that have been read and not yet answered, for each stream that has been used. Past this,
// flow control holds the client back.
constexpr size_t kWindow = 4;
constexpr uint64_t kMostKeptPastQuota = kWindow * runtime::kMaxStreams;

absl::Status CheckReceived(uint64_t received, uint64_t written) {
  if (received <= written) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("{} answers are said to be received, but {} were sent", received, written));
}

}  // namespace

absl::Status Outbox::Attach(std::weak_ptr<Carrier> carrier, uint64_t attempt, uint64_t received) {
  std::unique_lock lock(mutex_);
  if (attempt != 0 && attempt <= attempt_) return TakenOver(attempt_);
  if (absl::Status status = CheckReceived(received, kept_.end()); !status.ok()) return status;
  if (received < kept_.begin()) {
    return absl::OutOfRangeError(
        fmt::format("cannot resume after {} answers: the first {} are forgotten, since they were "
                    "acknowledged, or those after them took over {} MiB or the tenant's quota",
                    received, kept_.begin(), KeptAnswers::kMaxBytes >> 20));
  }
  kept_.ForgetBefore(received);
  written_ = received;
  attempt_ = attempt;
  owes_resumed_ = attempt > 1;
  const auto earlier = std::exchange(carrier_, std::move(carrier)).lock();
  lock.unlock();
  if (earlier != nullptr) earlier->OnTakenOver(TakenOver(attempt));
  return absl::OkStatus();
}

absl::Status Outbox::Acknowledge(uint64_t attempt, uint64_t received) {
  const std::lock_guard lock(mutex_);
  if (attempt == 0) return absl::OkStatus();
  if (attempt != attempt_) return TakenOver(attempt_);
  absl::Status status = CheckReceived(received, written_);
  if (status.ok()) kept_.ForgetBefore(received);
  return status;
}

Outbox::Answer* Outbox::Reserve(uint64_t attempt, const v1::Batch& batch) {
  const std::lock_guard lock(mutex_);
  if (attempt != attempt_) return nullptr;
  // A batch with a number past the limit is refused, in order with stream 0.
  const uint32_t stream = batch.stream() < runtime::kMaxStreams ? batch.stream() : 0;
  used_.set(stream);
  Answer& answer = unwritten_.emplace_back(Answer{stream, CheckSequence(batch.sequence())});
  answer.message.mutable_result()->set_sequence(batch.sequence());
  last_read_ = std::max(last_read_, batch.sequence());
  return &answer;
}

absl::Status Outbox::CheckSequence(uint64_t sequence) const {
  if (sequence == 0) {
    return absl::InvalidArgumentError("a batch on a stream needs a sequence number, from 1 up");
  }
  // The session knows only those that it ran. One that it refused must not run on a second try.
  if (attempt_ == 0 || sequence > last_read_) return absl::OkStatus();
  return absl::AlreadyExistsError(
      fmt::format("batch {} is not run: the session has read up to {}", sequence, last_read_));
}

void Outbox::Report(Answer& answer, const v1::ExecuteStreamResponse& progress) {
  std::unique_lock lock(mutex_);
  answer.progress = Serialize(progress);
  Notify(std::move(lock));
}

void Outbox::Complete(Answer& answer, const absl::Status& refusal) {
  if (!refusal.ok()) Encode({refusal}, *answer.message.mutable_refusal());
  const grpc::ByteBuffer bytes = SerializeReply(answer.message, account_);
  // Clear would keep its memory.
  v1::ExecuteStreamResponse().Swap(&answer.message);
  std::unique_lock lock(mutex_);
  answer.ready = bytes;
  Notify(std::move(lock));
}

void Outbox::Notify(std::unique_lock<std::mutex> lock) {
  const auto carrier = carrier_.lock();
  lock.unlock();
  if (carrier != nullptr) carrier->OnNews();
}

std::optional<grpc::ByteBuffer> Outbox::Next(uint64_t attempt) {
  const std::lock_guard lock(mutex_);
  if (attempt != attempt_) return std::nullopt;
  if (std::exchange(owes_resumed_, false)) {
    v1::ExecuteStreamResponse message;
    message.mutable_resumed()->set_sequence(last_read_);
    return Serialize(message);
  }
  if (written_ < kept_.end()) return kept_[written_++];

  // The first that has progress, or is ready with none of its stream before it.
  Streams held_up;
  const auto next = std::ranges::find_if(unwritten_, [&](const Answer& answer) {
    if (!answer.ready) held_up.set(answer.stream);
    return answer.progress || !held_up[answer.stream];
  });
  if (next == unwritten_.end()) return std::nullopt;
  if (next->progress) return std::exchange(next->progress, std::nullopt);
  std::optional<grpc::ByteBuffer> bytes = next->ready;
  unwritten_.erase(next);
  ++written_;
  if (attempt_ == 0) return bytes;
  kept_.Add(*bytes);
  // Refusals cannot be refused, and a client that acknowledges none would pile them up.
  if (kept_.end() - kept_.begin() > kMostKeptPastQuota &&
      !account_->quota()->CheckRoom(runtime::Counter::kUnreadBytes, 1).ok()) {
    kept_.ForgetBefore(kept_.begin() + 1);
  }
  return bytes;
}

bool Outbox::HasRoom(size_t writing) const {
  const std::lock_guard lock(mutex_);
  const size_t unanswered = unwritten_.size() + writing;
  if (account_->quota()->is_full()) return unanswered <= used_.count();
  return unanswered < kWindow * std::max<size_t>(used_.count(), 1);
}

bool Outbox::empty() const {
  const std::lock_guard lock(mutex_);
  return unwritten_.empty() && written_ >= kept_.end() && !owes_resumed_;
}

}  // namespace tensord::rpc
