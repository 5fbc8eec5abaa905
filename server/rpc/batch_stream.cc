#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "server/rpc/encode.h"
#include "server/rpc/outbox.h"
#include "server/rpc/raw.h"
#include "server/rpc/streams.h"

namespace tensord::rpc {
namespace {

// Reads batches, hands them to the session, and writes what the outbox has. A batch that has been
// read runs even if the call is lost. Its loops, which might never end, do so only if another call
// can resume this one: they end with the session.
class BatchStream final : public BatchReactor,
                          public Outbox::Carrier,
                          public std::enable_shared_from_this<BatchStream> {
 public:
  BatchStream(const Backend& backend, const grpc::CallbackServerContext& context)
      : backend_(backend), context_(context) {}

  void Start() {
    self_ = shared_from_this();
    const std::lock_guard lock(mutex_);
    auto ticket = backend_.gate.Admit(context_, [weak = weak_from_this()](const absl::Status& why) {
      if (const auto self = weak.lock()) self->End(why);
    });
    if (ticket.ok()) {
      ticket_ = *std::move(ticket);
    } else {
      ending_ = ticket.status();
    }
    Advance();
  }

 private:
  void OnReadDone(bool ok) override {
    const auto self = shared_from_this();
    const absl::Status status = ok ? Accept() : absl::OkStatus();
    const std::lock_guard lock(mutex_);
    reading_ = false;
    if (!ending_ && (!ok || !status.ok())) ending_ = status;
    Advance();
  }

  absl::Status Accept() {
    google::protobuf::Arena arena;
    auto& request = *v1::ExecuteStreamRequest::default_instance().New(&arena);
    const bool parsed = Parse(message_, request);
    message_.Clear();
    if (!parsed) return absl::InvalidArgumentError("not an ExecuteStreamRequest");
    absl::Status status =
        outbox_ == nullptr ? Join(request) : outbox_->Acknowledge(attempt_, request.received());
    if (status.ok()) status = held_.session->ended();
    if (status.ok() && request.has_batch()) Execute(request.batch());
    return status;
  }

  absl::Status Join(const v1::ExecuteStreamRequest& first) {
    auto held = backend_.runtime.Hold(ticket_->tenant, first.session());
    if (!held.ok()) return held.status();
    const auto& account = held->session->owner();
    auto outbox = first.attempt() == 0 ? std::make_shared<Outbox>(account)
                                       : held->session->Annex<Outbox>(account);
    absl::Status status = outbox->Attach(weak_from_this(), first.attempt(), first.received());
    if (!status.ok()) return status;
    const std::lock_guard lock(mutex_);
    held_ = *std::move(held);
    outbox_ = std::move(outbox);
    attempt_ = first.attempt();
    if (ending_) held_.lease.reset();
    return status;
  }

  void Execute(const v1::Batch& batch) {
    const std::lock_guard in_order(outbox_->turn());
    Outbox::Answer* answer = Reserve(batch);
    if (answer == nullptr) return;
    const auto done = [outbox = outbox_, answer](const absl::Status& refusal) {
      outbox->Complete(*answer, refusal);
    };
    if (!answer->refusal.ok()) return done(answer->refusal);
    backend_.Execute(*held_.session, batch, *answer->message.mutable_result(), done,
                     SenderOf(batch, *answer));
  }

  runtime::Sender SenderOf(const v1::Batch& batch, Outbox::Answer& answer) {
    runtime::Sender sender = {.gone = attempt_ == 0 ? gone_ : nullptr};
    if (!batch.progress()) return sender;
    sender.watch = [outbox = outbox_, &answer, sequence = batch.sequence()](const auto& progress) {
      v1::ExecuteStreamResponse message;
      message.mutable_progress()->set_sequence(sequence);
      Encode(progress, *message.mutable_progress());
      outbox->Report(answer, message);
    };
    return sender;
  }

  // Null once the stream is ending.
  Outbox::Answer* Reserve(const v1::Batch& batch) {
    const std::lock_guard lock(mutex_);
    return ending_ ? nullptr : outbox_->Reserve(attempt_, batch);
  }

  void OnNews() override {
    const std::lock_guard lock(mutex_);
    Advance();
  }

  void OnTakenOver(const absl::Status& why) override {
    const std::lock_guard lock(mutex_);
    // A write to a client that has vanished would last until the pings notice.
    if (writing_) context_.TryCancel();
    Lose(why);
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_.reset();
    if (!ok) Lose(absl::CancelledError());
    Advance();
  }

  void OnCancel() override {
    const std::lock_guard lock(mutex_);
    Lose(absl::CancelledError());
    Advance();
  }

  // The lease starts now, not once the batches are done: that may be never.
  void Lose(const absl::Status& why) {
    if (finished_) return;
    ending_ = why;
    held_.lease.reset();
    *gone_ = true;
  }

  void End(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    if (!ending_) ending_ = status;
    Advance();
  }

  // Starts whatever can start. Called with the mutex held.
  void Advance() {
    if (finished_) return;
    const bool carries = outbox_ != nullptr && !*gone_;
    if (carries && !writing_) {
      writing_ = outbox_->Next(attempt_);
      if (writing_) StartWrite(&*writing_);
    }
    if (!ending_ && !reading_ && (!carries || outbox_->HasRoom(writing_ ? 1 : 0))) {
      reading_ = true;
      StartRead(&message_);
    }
    if (ending_ && !writing_ && (!carries || outbox_->empty())) {
      finished_ = true;
      Finish(ToGrpc(*ending_));
    }
  }

  void OnDone() override {
    held_ = {};
    ticket_.reset();
    self_.reset();
  }

  const Backend& backend_;
  // Until the call is finished.
  const grpc::CallbackServerContext& context_;
  std::shared_ptr<BatchStream> self_;
  Gate::Ticket ticket_;
  // For the read that is under way.
  grpc::ByteBuffer message_;
  const runtime::CancelFlag gone_ = std::make_shared<std::atomic<bool>>(false);

  std::mutex mutex_;
  // Only a read sets the session and these two, so a read may use them without the mutex.
  runtime::Runtime::Held held_;
  std::shared_ptr<Outbox> outbox_;
  uint64_t attempt_ = 0;
  std::optional<grpc::ByteBuffer> writing_;
  bool reading_ = false;
  bool finished_ = false;
  // Set once no more batches are taken: the status to finish with.
  std::optional<absl::Status> ending_;
};

}  // namespace

BatchReactor* StartBatchStream(const Backend& backend, const grpc::CallbackServerContext& context) {
  const auto stream = std::make_shared<BatchStream>(backend, context);
  stream->Start();
  return stream.get();
}

}  // namespace tensord::rpc
