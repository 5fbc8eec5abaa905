#include "server/rpc/intake.h"

#include <fmt/format.h>

#include <utility>

#include "server/rpc/decode.h"
#include "server/rpc/streams.h"
#include "server/runtime/limits.h"

namespace tensord::rpc {
namespace {

constexpr int64_t kMaxUnfinishedUploads = 1 << 14;
constexpr size_t kEndedUploadsRemembered = 4096;

std::string HowFar(const runtime::TensorWriter& writer) {
  return fmt::format("after {} of its {} bytes", writer.bytes_written(),
                     writer.bytes_written() + writer.bytes_left());
}

absl::Status FirstFailure(std::span<const kernels::Fence> fences) {
  absl::Status status;
  for (const kernels::Fence& fence : fences) {
    if (fence.passed()) status.Update(fence.status());
  }
  return status;
}

// The call that gets this leaves, and so learns the outcome.
absl::Status HasEnded() { return absl::FailedPreconditionError("the upload has ended"); }

}  // namespace

absl::StatusOr<std::shared_ptr<Intake>> Intake::Start(runtime::Session& session,
                                                      const v1::UploadHeader& header) {
  const auto type = Decode(header.type());
  if (!type.ok()) return type.status();
  auto writer = session.StartWriting(*type, header.device());
  if (!writer.ok()) return writer.status();
  auto reservation = session.Reserve(header.handle());
  if (!reservation.ok()) return reservation.status();
  return std::make_shared<Intake>(*std::move(writer), *std::move(reservation), header);
}

Intake::Intake(runtime::TensorWriter writer, runtime::Session::Reservation reservation,
               const v1::UploadHeader& header)
    : resumable_(header.id() != 0),
      announced_(header.reserve()),
      outcome_(kernels::Fence::Pending()),
      writer_(std::make_shared<runtime::TensorWriter>(std::move(writer))),
      reservation_(std::move(reservation)) {}

// One that has not ended goes with its session, which wakes the batches that wait for it.
Intake::~Intake() {
  if (writer_ == nullptr) return;
  copied_.Then([writer = std::move(writer_)] {});
  outcome_.Signal(runtime::SessionLost());
}

absl::StatusOr<Intake::Position> Intake::Claim(uint64_t attempt,
                                               const grpc::CallbackServerContext& call) {
  const std::lock_guard lock(mutex_);
  if (attempt <= attempt_) return TakenOver(*attempt_);
  if (writer_ == nullptr) return HasEnded();
  if (call_ != nullptr) call_->TryCancel();
  call_ = &call;
  attempt_ = attempt;
  return Position{writer_->bytes_written(), writer_->bytes_left(), copied_};
}

absl::StatusOr<kernels::Fence> Intake::Append(uint64_t attempt,
                                              std::span<const std::span<const std::byte>> parts) {
  const std::lock_guard lock(mutex_);
  if (attempt != attempt_) return TakenOver(*attempt_);
  if (writer_ == nullptr) return HasEnded();
  std::erase_if(earlier_, [](const auto& fence) { return fence.passed() && fence.status().ok(); });
  if (absl::Status failure = FirstFailure(earlier_); !failure.ok()) return failure;
  auto copied = writer_->Append(parts);
  if (!copied.ok()) return copied.status();
  return earlier_.emplace_back(std::exchange(copied_, *std::move(copied)));
}

kernels::Fence Intake::Leave(const SessionPtr& session, const grpc::CallbackServerContext& call,
                             const absl::Status& status) {
  std::unique_lock lock(mutex_);
  if (call_ == &call) call_ = nullptr;
  if (absl::IsAborted(status)) return kernels::Fence(status);
  if (writer_ == nullptr) return outcome_;
  // A connection that breaks looks just like a client that has no more chunks.
  if (resumable_ && status.ok() && writer_->bytes_left() > 0) {
    return kernels::Fence(absl::FailedPreconditionError(
        fmt::format("the upload broke off {}; continue it, or cancel it", HowFar(*writer_))));
  }
  End(session, std::move(lock), status);
  return outcome_;
}

void Intake::Cancel(const SessionPtr& session) {
  std::unique_lock lock(mutex_);
  if (writer_ == nullptr) return;
  if (call_ != nullptr) call_->TryCancel();
  End(session, std::move(lock), absl::CancelledError("cancelled " + HowFar(*writer_)));
}

void Intake::End(const SessionPtr& session, std::unique_lock<std::mutex> lock,
                 absl::Status status) {
  auto writer = std::exchange(writer_, nullptr);
  const kernels::Fence copied = std::exchange(copied_, {});
  lock.unlock();
  copied.Then([this, self = shared_from_this(), session, copied, writer = std::move(writer),
               status = std::move(status)]() mutable {
    status.Update(FirstFailure(earlier_));
    status.Update(copied.status());
    auto tensor = status.ok() ? std::move(*writer).Finish() : status;
    writer.reset();
    outcome_.Signal(session->Fulfil(std::move(reservation_), std::move(tensor), announced_));
  });
}

absl::StatusOr<std::shared_ptr<Intake>> Intakes::FindOrStart(runtime::Session& session,
                                                             const v1::UploadHeader& header) {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_id_.find(header.id()); found != by_id_.end()) return found->second;
  absl::Status room = runtime::CheckLimit(by_id_.size() - ended_.size() + 1, kMaxUnfinishedUploads,
                                          "unfinished uploads in a session");
  if (!room.ok()) return room;
  auto intake = Intake::Start(session, header);
  if (!intake.ok()) return intake;
  by_id_[header.id()] = *intake;
  (*intake)->outcome().Then([weak = weak_from_this(), id = header.id()] {
    if (const auto self = weak.lock()) {
      const std::lock_guard ending(self->mutex_);
      self->NoteEnd(id);
    }
  });
  return intake;
}

void Intakes::Cancel(const Intake::SessionPtr& session, uint64_t id) {
  std::unique_lock lock(mutex_);
  if (const auto found = by_id_.find(id); found != by_id_.end()) {
    const std::shared_ptr<Intake> intake = found->second;
    lock.unlock();
    return intake->Cancel(session);
  }
  by_id_[id] = std::make_shared<Intake>(absl::CancelledError("cancelled before it began"));
  NoteEnd(id);
}

void Intakes::NoteEnd(uint64_t id) {
  ended_.push_back(id);
  if (ended_.size() <= kEndedUploadsRemembered) return;
  by_id_.erase(ended_.front());
  ended_.pop_front();
}

}  // namespace tensord::rpc
