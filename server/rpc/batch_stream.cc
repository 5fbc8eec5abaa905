#include <algorithm>
#include <bitset>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "server/rpc/encode.h"
#include "server/rpc/raw.h"
#include "server/rpc/streams.h"
#include "server/runtime/limits.h"

namespace tensord::rpc {
namespace {

// Batches that have been read and not yet answered, for each stream that has been used. Past this,
// flow control holds the client back.
constexpr size_t kWindow = 4;

using Streams = std::bitset<runtime::kMaxStreams>;

// Reads batches, hands them to the session, and writes each stream's answers in order. A batch that
// has been read runs even if the call is lost, but its loops do not: they might never end.
class BatchStream final : public BatchReactor, public std::enable_shared_from_this<BatchStream> {
 public:
  explicit BatchStream(const Backend& backend) : backend_(backend) {}

  void Start(const grpc::CallbackServerContext& context) {
    self_ = shared_from_this();
    const std::lock_guard lock(mutex_);
    auto ticket = backend_.gate.Admit(context, [weak = weak_from_this()](const absl::Status& why) {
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
  struct Answer {
    uint32_t stream = 0;
    v1::ExecuteStreamResponse message;
    grpc::ByteBuffer bytes;
    bool ready = false;
    // The latest, until it is written.
    std::optional<grpc::ByteBuffer> progress;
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
    if (held_.session == nullptr) {
      auto held = backend_.runtime.Hold(ticket_->tenant, request.session());
      if (!held.ok()) return held.status();
      const std::lock_guard lock(mutex_);
      held_ = *std::move(held);
      if (ending_) held_.lease.reset();
    }
    if (absl::Status ended = held_.session->ended(); !ended.ok()) return ended;
    if (!request.has_batch()) return absl::OkStatus();
    if (Answer* answer = Reserve(request.batch().stream())) {
      const auto done = [self = shared_from_this(), answer](const absl::Status& refusal) {
        self->Complete(*answer, refusal);
      };
      const v1::Batch& batch = request.batch();
      if (batch.sequence() == 0) {
        done(absl::InvalidArgumentError("a batch on a stream needs a sequence number, from 1 up"));
      } else {
        backend_.Execute(*held_.session, batch, *answer->message.mutable_result(), done,
                         SenderOf(batch, *answer));
      }
    }
    return absl::OkStatus();
  }

  runtime::Sender SenderOf(const v1::Batch& batch, Answer& answer) {
    runtime::Sender sender = {.gone = gone_};
    if (!batch.progress()) return sender;
    sender.watch = [this, &answer, sequence = batch.sequence()](const auto& progress) {
      v1::ExecuteStreamResponse message;
      message.mutable_progress()->set_sequence(sequence);
      Encode(progress, *message.mutable_progress());
      const std::lock_guard lock(mutex_);
      if (!broken_) answer.progress = Serialize(message);
      Advance();
    };
    return sender;
  }

  // Null once the stream is ending.
  Answer* Reserve(uint32_t stream) {
    const std::lock_guard lock(mutex_);
    if (ending_) return nullptr;
    // A batch with a number past the limit is refused, in order with stream 0.
    if (stream >= runtime::kMaxStreams) stream = 0;
    used_.set(stream);
    return &answers_.emplace_back(Answer{stream});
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
    const auto written = *std::exchange(writing_, std::nullopt);
    if (!std::exchange(writing_progress_, std::nullopt)) answers_.erase(written);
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
    held_.lease.reset();
    *gone_ = true;
  }

  void End(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    if (!ending_) ending_ = status;
    Advance();
  }

  // The first that has progress, or is ready with none of its stream before it.
  std::list<Answer>::iterator NextToWrite() {
    Streams held_up;
    return std::ranges::find_if(answers_, [&](const Answer& answer) {
      if (!answer.ready) held_up.set(answer.stream);
      return answer.progress || !held_up[answer.stream];
    });
  }

  // Starts whatever can start. Called with the mutex held.
  void Advance() {
    if (finished_) return;
    if (broken_) answers_.remove_if(std::mem_fn(&Answer::ready));
    if (const auto next = NextToWrite(); !writing_ && next != answers_.end()) {
      writing_ = next;
      writing_progress_ = std::exchange(next->progress, std::nullopt);
      StartWrite(writing_progress_ ? &*writing_progress_ : &next->bytes);
    }
    if (!ending_ && !reading_ && answers_.size() < kWindow * std::max<size_t>(used_.count(), 1)) {
      reading_ = true;
      StartRead(&message_);
    }
    if (ending_ && answers_.empty()) {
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
  std::shared_ptr<BatchStream> self_;
  Gate::Ticket ticket_;
  // For the read that is under way.
  grpc::ByteBuffer message_;
  const runtime::CancelFlag gone_ = std::make_shared<std::atomic<bool>>(false);

  std::mutex mutex_;
  // Only a read sets its session, so a read may use that without the mutex.
  runtime::Runtime::Held held_;
  Streams used_;
  std::list<Answer> answers_;
  std::optional<std::list<Answer>::iterator> writing_;
  std::optional<grpc::ByteBuffer> writing_progress_;
  bool reading_ = false;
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
