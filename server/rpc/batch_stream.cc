#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "server/rpc/encode.h"
#include "server/rpc/raw.h"
#include "server/rpc/streams.h"

namespace tensord::rpc {
namespace {

// Batches that have been read and not yet answered. Past this, flow control holds the client back.
constexpr size_t kWindow = 4;

// Reads batches, hands them to the session, and writes the answers in order. A batch that has been
// read runs even if the stream is lost.
class BatchStream final : public BatchReactor, public std::enable_shared_from_this<BatchStream> {
 public:
  explicit BatchStream(const Backend& backend) : backend_(backend) {}

  void Start(const grpc::CallbackServerContext& context) {
    self_ = shared_from_this();
    const std::lock_guard lock(mutex_);
    auto ticket = backend_.gate.Admit(context, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->End(ShuttingDown());
    });
    if (ticket.ok()) {
      ticket_ = *std::move(ticket);
    } else {
      ending_ = ticket.status();
    }
    Advance();
  }

 private:
  struct Answer {
    v1::ExecuteStreamResponse message;
    grpc::ByteBuffer bytes;
    bool ready = false;
  };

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
    auto& request = *google::protobuf::Arena::CreateMessage<v1::ExecuteStreamRequest>(&arena);
    const bool parsed = Parse(message_, request);
    message_.Clear();
    if (!parsed) return absl::InvalidArgumentError("not an ExecuteStreamRequest");
    if (session_ == nullptr) {
      auto session = backend_.runtime.Hold(request.session());
      if (!session.ok()) return session.status();
      session_ = (*session)->shared_from_this();
      const std::lock_guard lock(mutex_);
      if (!ending_) lease_ = *std::move(session);
    }
    if (session_->closed()) return runtime::SessionLost();
    if (!request.has_batch()) return absl::OkStatus();
    if (Answer* answer = Reserve()) {
      const auto done = [self = shared_from_this(), answer](const absl::Status& refusal) {
        self->Complete(*answer, refusal);
      };
      const v1::Batch& batch = request.batch();
      if (batch.sequence() == 0) {
        done(absl::InvalidArgumentError("a batch on a stream needs a sequence number, from 1 up"));
      } else {
        backend_.Execute(*session_, batch, *answer->message.mutable_result(), done);
      }
    }
    return absl::OkStatus();
  }

  // Null once the stream is ending.
  Answer* Reserve() {
    const std::lock_guard lock(mutex_);
    return ending_ ? nullptr : &answers_.emplace_back();
  }

  void Complete(Answer& answer, const absl::Status& refusal) {
    if (!refusal.ok()) Encode({refusal}, *answer.message.mutable_refusal());
    answer.bytes = Serialize(answer.message);
    const std::lock_guard lock(mutex_);
    answer.ready = true;
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    answers_.pop_front();
    if (!ok) {
      broken_ = true;
      Lose();
    }
    Advance();
  }

  void OnCancel() override {
    const std::lock_guard lock(mutex_);
    Lose();
    Advance();
  }

  // The lease starts now, not once the batches are done: that may be never.
  void Lose() {
    ending_ = absl::CancelledError();
    lease_.reset();
  }

  void End(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    if (!ending_) ending_ = status;
    Advance();
  }

  // Starts whatever can start. Called with the mutex held.
  void Advance() {
    if (finished_) return;
    while (broken_ && !answers_.empty() && answers_.front().ready) answers_.pop_front();
    if (!writing_ && !answers_.empty() && answers_.front().ready) {
      writing_ = true;
      StartWrite(&answers_.front().bytes);
    }
    if (!ending_ && !reading_ && answers_.size() < kWindow) {
      reading_ = true;
      StartRead(&message_);
    }
    if (ending_ && answers_.empty()) {
      finished_ = true;
      Finish(ToGrpc(*ending_));
    }
  }

  void OnDone() override {
    lease_.reset();
    session_.reset();
    ticket_.reset();
    self_.reset();
  }

  const Backend& backend_;
  std::shared_ptr<BatchStream> self_;
  Gate::Ticket ticket_;
  // For the read that is under way.
  grpc::ByteBuffer message_;
  std::shared_ptr<runtime::Session> session_;

  std::mutex mutex_;
  std::shared_ptr<void> lease_;
  std::deque<Answer> answers_;
  bool reading_ = false;
  bool writing_ = false;
  bool broken_ = false;
  bool finished_ = false;
  // Set once no more batches are taken: the status to finish with.
  std::optional<absl::Status> ending_;
};

}  // namespace

BatchReactor* StartBatchStream(const Backend& backend, const grpc::CallbackServerContext& context) {
  const auto stream = std::make_shared<BatchStream>(backend);
  stream->Start(context);
  return stream.get();
}

}  // namespace tensord::rpc
