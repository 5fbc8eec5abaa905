#include "client/cpp/stream.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

namespace tensord::client {
namespace {

using Request = v1::ExecuteStreamRequest;
using Response = v1::ExecuteStreamResponse;

constexpr std::chrono::milliseconds kTick(200);
// After this long unpolled, the stream may have dropped without our knowing.
constexpr std::chrono::milliseconds kStale(1);

}  // namespace

// One try at the stream. Each flag is set while an operation of its kind is under way, and its
// address is that operation's tag. Starting counts as a write.
struct Stream::Call {
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Request, Response>> stream;
  Response response;
  grpc::Status status;
  bool writing = true;
  bool reading = true;
  bool finishing = false;

  enum { kStarting, kNamingSession, kOpen } stage = kStarting;
  bool broken = false;
  bool read_to_end = false;
};

Stream::Stream(const Connection& connection, std::string session, Hooks hooks)
    : connection_(connection),
      session_(std::move(session)),
      hooks_(std::move(hooks)),
      events_(std::make_unique<grpc::CompletionQueue>()) {
  Open();
  background_ = std::thread([this] { RunInBackground(); });
}

Stream::~Stream() { Close(); }

void Stream::Close() {
  Lock lock(mutex_);
  Fail({ErrorCode::kCancelled, ErrorKind::kSessionLost, "the session is closed"});
  std::thread background = std::move(background_);
  while (call_ != nullptr) Poll(lock, Deadline::max());
  lock.unlock();
  if (background.joinable()) background.join();
}

void Stream::Send(std::shared_ptr<Exchange> exchange, bool attended) {
  Lock lock(mutex_);
  // A batch written to a dead stream would cost the session, where reopening costs nothing.
  if (unanswered_.empty() && Clock::now() - last_poll_ > kStale) {
    ReadNext();
    while (call_ != nullptr && Poll(lock, {})) continue;
  }
  exchange->batch().set_sequence(++last_sequence_);
  if (fatal_) return;
  unanswered_.push_back(std::move(exchange));
  WriteNext();
  if (!attended) wake_.notify_one();
}

void Stream::Await(uint64_t sequence, Deadline deadline) {
  Lock lock(mutex_);
  const uint64_t failed_opens = failed_opens_;
  const auto answered = [&] { return last_answered_ >= sequence; };
  ++waiters_;
  for (bool in_time = true; in_time && !answered() && !fatal_ && failed_opens_ == failed_opens;) {
    if (call_ == nullptr) Open();
    in_time = Poll(lock, deadline) || Clock::now() < deadline;
  }
  if (--waiters_ == 0 && !unanswered_.empty()) wake_.notify_one();
  if (answered()) return;
  if (fatal_) throw Error(*fatal_);
  if (failed_opens_ != failed_opens) throw Error(*open_error_);
  throw connection_.ToError({grpc::StatusCode::DEADLINE_EXCEEDED, ""});
}

uint64_t Stream::last_sequence() const {
  const Lock lock(mutex_);
  return last_sequence_;
}

size_t Stream::unanswered() const {
  const Lock lock(mutex_);
  return last_sequence_ - last_answered_;
}

void Stream::Open() {
  call_ = std::make_unique<Call>();
  connection_.Identify(call_->context);
  call_->stream = grpc::TemplatedGenericStub<Request, Response>(connection_.channel())
                      .PrepareCall(&call_->context, MethodPath("ExecuteStream"), events_.get());
  call_->stream->StartCall(&call_->writing);
  call_->stream->Read(&call_->response, &call_->reading);
}

void Stream::WriteNext() {
  if (call_ == nullptr || call_->writing || call_->broken || written_ == unanswered_.size()) return;
  call_->writing = true;
  call_->stream->Write(unanswered_[written_++]->request, &call_->writing);
  ReadNext();
}

// A read that starts before the write sends a window update in a packet of its own, which adds a
// quarter to a round trip. So a stream with nothing to read starts one only to notice a drop.
void Stream::ReadNext() {
  if (call_ == nullptr || call_->reading || call_->read_to_end) return;
  call_->reading = true;
  call_->stream->Read(&call_->response, &call_->reading);
}

// Handles one event, or sleeps while another thread does. Returns whether this one did.
bool Stream::Poll(Lock& lock, Deadline deadline) {
  if (polling_) {
    polled_.wait_until(lock, deadline);
    return false;
  }
  polling_ = true;
  lock.unlock();
  void* tag = nullptr;
  bool ok = false;
  const bool event =
      events_->AsyncNext(&tag, &ok, ToSystemTime(deadline)) == grpc::CompletionQueue::GOT_EVENT;
  lock.lock();
  polling_ = false;
  last_poll_ = Clock::now();
  if (event) {
    *static_cast<bool*>(tag) = false;
    if (tag == &call_->writing) OnWritten(ok);
    if (tag == &call_->reading) OnRead(ok);
    if (call_->read_to_end && !call_->writing && !call_->finishing) OnEnded();
  }
  polled_.notify_all();
  return event;
}

void Stream::OnWritten(bool ok) {
  if (!ok) call_->broken = true;
  if (call_->broken) return ReadNext();
  if (call_->stage == Call::kStarting) {
    Request first;
    first.set_session(session_);
    call_->stage = Call::kNamingSession;
    call_->writing = true;
    call_->stream->Write(first, &call_->writing);
  } else {
    call_->stage = Call::kOpen;
    WriteNext();
  }
}

void Stream::OnRead(bool ok) {
  if (!ok) {
    call_->broken = call_->read_to_end = call_->finishing = true;
    call_->stream->Finish(&call_->status, &call_->finishing);
    return;
  }
  if (written_ > 0 && call_->response.result().sequence() == unanswered_.front()->sequence()) {
    Exchange& exchange = *unanswered_.front();
    exchange.response.Swap(&call_->response);
    hooks_.answered(exchange);
    last_answered_ = exchange.sequence();
    unanswered_.pop_front();
    --written_;
  } else {
    Fail({ErrorCode::kInternal, ErrorKind::kSessionLost,
          "session lost: the daemon answered out of turn"});
  }
  if (written_ > 0 || call_->broken) ReadNext();
}

void Stream::OnEnded() {
  const std::unique_ptr<Call> call = std::move(call_);
  const Error error = connection_.ToError(call->status);
  if (error.kind() == ErrorKind::kSessionLost) {
    Fail(error);
  } else if (error.code() == ErrorCode::kUnauthenticated) {
    Fail({error.code(), ErrorKind::kSessionLost,
          "session lost: the daemon no longer takes its token, as after a restart"});
  } else if (written_ > 0) {
    Fail({ErrorCode::kUnavailable, ErrorKind::kSessionLost,
          "session lost: the connection to " + connection_.address() +
              " ended with a batch unanswered (" + call->status.error_message() + ")"});
  } else if (call->stage != Call::kOpen) {
    open_error_ = error;
    ++failed_opens_;
  }
}

void Stream::Fail(const Error& error) {
  if (fatal_) return;
  fatal_ = error;
  unanswered_.clear();
  written_ = 0;
  if (call_ != nullptr) {
    call_->broken = true;
    call_->context.TryCancel();
    ReadNext();
  }
  wake_.notify_one();
}

void Stream::RunInBackground() {
  Lock lock(mutex_);
  const auto unattended = [&] { return call_ != nullptr && waiters_ == 0 && !fatal_; };
  while (!fatal_) {
    if (unattended() && (!unanswered_.empty() || call_->stage != Call::kOpen)) {
      Poll(lock, Clock::now() + kTick);
    } else if (wake_.wait_for(lock, kTick) == std::cv_status::timeout) {
      if (unanswered_.empty()) ReadNext();
      while (unattended() && Poll(lock, {})) continue;
      if (call_ == nullptr && !fatal_) Open();
      lock.unlock();
      hooks_.tick();
      lock.lock();
    }
  }
}

}  // namespace tensord::client
