#include "client/cpp/pipeline.h"

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>

#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

using Request = v1::ExecuteStreamRequest;
using Response = v1::ExecuteStreamResponse;

constexpr std::chrono::milliseconds kTick(200);
constexpr std::chrono::milliseconds kFirstRetryPause(5);
constexpr std::chrono::milliseconds kLongestRetryPause(250);
// Going to sleep and being woken takes longer than a small batch does on this machine's daemon. So
// while answers come about this quickly, a waiter stays awake for them.
constexpr std::chrono::microseconds kStayAwake(150);
// Each batch acknowledges the answers so far. With none to send, this many bytes of them get a
// message of their own.
constexpr size_t kAcknowledgeBytes = size_t{1} << 20;

// The first word of a lost device in an answer, if it has any.
const v1::Error* FindDeviceLoss(const Response& response) {
  const auto lost = [](const v1::Error& error) { return error.code() == grpc::DATA_LOSS; };
  if (lost(response.refusal())) return &response.refusal();
  for (const v1::Failure& failure : response.result().failures()) {
    if (lost(failure.error())) return &failure.error();
  }
  for (const v1::Output& output : response.result().outputs()) {
    if (lost(output.error())) return &output.error();
  }
  return nullptr;
}

// The message does not tell an op's loops apart, so the count of its scalars must.
std::vector<std::string> NamesOfScalars(const Exchange& exchange, const v1::Progress& message) {
  const size_t count = message.values_size();
  if (const auto loops = exchange.loops.find(message.op()); loops != exchange.loops.end()) {
    const auto fits = [&](const std::vector<std::string>& names) { return names.size() == count; };
    if (std::ranges::count_if(loops->second, fits) == 1) {
      return *std::ranges::find_if(loops->second, fits);
    }
  }
  std::vector<std::string> numbers;
  while (numbers.size() < count) numbers.push_back(std::to_string(numbers.size()));
  return numbers;
}

}  // namespace

const v1::BatchResult& Exchange::result() const {
  if (response.has_refusal()) throw FromWire(response.refusal());
  const v1::Batch& batch = request.batch();
  if (response.result().outputs_size() != batch.fetch_size() + batch.describe_size()) {
    ThrowMalformed("the wrong number of outputs");
  }
  return response.result();
}

// One try at the call. Each flag is set while an operation of its kind is under way, and its
// address is that operation's tag. Starting counts as a write.
struct Pipeline::Call {
  grpc::ClientContext context;
  std::optional<Fate::Watch> watch;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Request, Response>> stream;
  Response response;
  grpc::Status status;
  bool writing = true;
  bool reading = true;
  bool finishing = false;

  enum { kStarting, kNamingSession, kOpen } stage = kStarting;
  // It knows which batches the daemon has.
  bool resumed = false;
  // It only names the session and ends, to learn why the call before it was reset.
  bool only_asks = false;
  bool broken = false;
  bool read_to_end = false;
};

Pipeline::Pipeline(Link& link, Hooks hooks)
    : link_(link), hooks_(std::move(hooks)), events_(std::make_unique<grpc::CompletionQueue>()) {
  Open();
  background_ = std::thread([this] { RunInBackground(); });
}

Pipeline::~Pipeline() { Close(); }

void Pipeline::Close() {
  link_.fate.Seal({ErrorCode::kCancelled, ErrorKind::kSessionLost, "the session is closed"});
  Lock lock(mutex_);
  std::thread background = std::move(background_);
  wake_.notify_one();
  ReadNext();
  while (call_ != nullptr) Poll(lock, Deadline::max());
  unanswered_.clear();
  written_ = 0;
  lock.unlock();
  if (background.joinable()) background.join();
}

uint64_t Pipeline::Send(std::shared_ptr<Exchange> exchange, bool attended) {
  const Lock lock(mutex_);
  exchange->batch().set_sequence(++last_sequence_);
  if (link_.fate.sealed()) return last_sequence_;
  unanswered_.push_back(std::move(exchange));
  WriteNext();
  if (!attended) wake_.notify_one();
  return last_sequence_;
}

bool Pipeline::Answered(const Frontier& batches) const {
  const Lock lock(mutex_);
  return answered_.Includes(batches);
}

size_t Pipeline::unanswered(uint32_t stream) const {
  const Lock lock(mutex_);
  return CountUnanswered(stream);
}

size_t Pipeline::CountUnanswered(uint32_t stream) const {
  return std::ranges::count(unanswered_, stream, &Exchange::stream);
}

template <typename Condition>
void Pipeline::AwaitUntil(Condition done, Deadline deadline) {
  Lock lock(mutex_);
  Patience patience = link_.NewPatience();
  bool in_time = true;
  bool patient = true;
  ++waiters_;
  const Clock::time_point start = Clock::now();
  const bool waits = !done();
  if (answers_quickly_) awake_until_ = start + kStayAwake;
  while (in_time && patient && !done() && !link_.fate.sealed()) {
    in_time = Poll(lock, deadline) || Clock::now() < deadline;
    patient = !patience.HasRunOut();
  }
  if (waits) answers_quickly_ = Clock::now() - start < 2 * kStayAwake;
  if (--waiters_ == 0 && !unanswered_.empty()) wake_.notify_one();
  if (done()) return;
  link_.fate.Check();
  throw patient ? link_.connection.Timeout() : patience.error();
}

const Pipeline::News* Pipeline::NewsOf(const Frontier& batches, uint64_t seen) const {
  const News* oldest = nullptr;
  for (const auto& [stream, news] : news_) {
    if (news.serial <= seen || news.sequence > batches.last(stream)) continue;
    if (oldest == nullptr || news.serial < oldest->serial) oldest = &news;
  }
  return oldest;
}

void Pipeline::Await(const Frontier& batches, Deadline deadline, const OnLoop& on_loop) {
  const auto answered = [&] { return answered_.Includes(batches); };
  if (!on_loop) return AwaitUntil(answered, deadline);
  Lock lock(mutex_);
  uint64_t seen = last_serial_;
  while (true) {
    lock.unlock();
    AwaitUntil([&] { return answered() || NewsOf(batches, seen) != nullptr; }, deadline);
    lock.lock();
    const News* news = NewsOf(batches, seen);
    if (news == nullptr && answered()) return;
    if (!answered() && Clock::now() >= deadline) throw link_.connection.Timeout();
    if (news == nullptr) continue;
    seen = news->serial;
    const LoopProgress progress = news->progress;
    lock.unlock();
    try {
      on_loop(progress);
    } catch (...) {
      CancelLoops(batches);
      throw;
    }
    lock.lock();
  }
}

void Pipeline::CancelLoops(const Frontier& batches) {
  link_.fate.Check();
  for (uint32_t stream = 0; stream < batches.streams(); ++stream) {
    if (unanswered(stream) == 0) continue;
    v1::CancelLoopsRequest request;
    request.set_session(link_.id());
    request.set_stream(stream);
    request.set_sequence(batches.last(stream));
    ++link_.round_trips;
    link_.Call<v1::CancelLoopsResponse>("CancelLoops", request, link_.DeadlineFor());
  }
}

void Pipeline::AwaitFewerThan(size_t unanswered, uint32_t stream, Deadline deadline) {
  AwaitUntil([&] { return CountUnanswered(stream) < unanswered; }, deadline);
}

void Pipeline::Open() {
  call_ = std::make_unique<Call>();
  call_->resumed = ++attempts_ == 1;
  call_->only_asks = was_reset_;
  link_.connection.Identify(call_->context);
  call_->stream = grpc::TemplatedGenericStub<Request, Response>(link_.connection.channel())
                      .PrepareCall(&call_->context, MethodPath("ExecuteStream"), events_.get());
  call_->stream->StartCall(&call_->writing);
  call_->watch.emplace(link_.fate, call_->context);
  call_->stream->Read(&call_->response, &call_->reading);
}

void Pipeline::WriteNext() {
  if (call_ == nullptr || call_->writing || call_->broken || !call_->resumed) return;
  const bool has_batch = written_ < unanswered_.size();
  if (!has_batch && unacknowledged_bytes_ < kAcknowledgeBytes) return;
  Request empty;
  Request& request = has_batch ? unanswered_[written_++]->request : empty;
  request.set_received(received_);
  unacknowledged_bytes_ = 0;
  call_->writing = true;
  call_->stream->Write(request, &call_->writing);
  ReadNext();
}

// A read that starts before the write sends a window update in a packet of its own, which adds a
// quarter to a round trip. So a call with nothing to read starts one only to notice a drop.
void Pipeline::ReadNext() {
  if (call_ == nullptr || call_->reading || call_->read_to_end) return;
  call_->reading = true;
  call_->stream->Read(&call_->response, &call_->reading);
}

// Handles one event, or sleeps while another thread does. Returns whether this one did.
bool Pipeline::Poll(Lock& lock, Deadline deadline) {
  if (polling_) {
    polled_.wait_until(lock, deadline);
    return false;
  }
  if (call_ == nullptr && !link_.fate.sealed() && Clock::now() >= next_attempt_) Open();
  if (call_ == nullptr || !call_->resumed) {
    deadline =
        std::min(deadline, call_ == nullptr ? next_attempt_ : Clock::now() + Patience::kTick);
  }
  polling_ = true;
  const Deadline awake_until = waiters_ > 0 ? std::min(awake_until_, deadline) : Deadline();
  lock.unlock();
  void* tag = nullptr;
  bool ok = false;
  const auto next = [&](Deadline until) {
    return events_->AsyncNext(&tag, &ok, ToSystemTime(until)) == grpc::CompletionQueue::GOT_EVENT;
  };
  bool event = false;
  while (Clock::now() < awake_until && !(event = next({}))) std::this_thread::yield();
  event = event || next(deadline);
  lock.lock();
  polling_ = false;
  if (event) {
    *static_cast<bool*>(tag) = false;
    if (tag == &call_->writing) OnWritten(ok);
    if (tag == &call_->reading) OnRead(ok);
    if (call_->read_to_end && !call_->writing && !call_->finishing) OnEnded();
  }
  polled_.notify_all();
  return event;
}

void Pipeline::OnWritten(bool ok) {
  if (!ok) call_->broken = true;
  if (call_->broken) return ReadNext();
  if (call_->stage == Call::kStarting) {
    Request first;
    first.set_session(link_.id());
    call_->stage = Call::kNamingSession;
    call_->writing = true;
    if (call_->only_asks) return call_->stream->WriteLast(first, {}, &call_->writing);
    first.set_attempt(attempts_);
    first.set_received(received_);
    call_->stream->Write(first, &call_->writing);
  } else {
    call_->stage = Call::kOpen;
    WriteNext();
  }
}

void Pipeline::OnRead(bool ok) {
  if (!ok) {
    call_->broken = call_->read_to_end = call_->finishing = true;
    call_->stream->Finish(&call_->status, &call_->finishing);
    return;
  }
  if (link_.fate.sealed()) return ReadNext();
  if (call_->response.has_resumed()) {
    OnResumed(call_->response.resumed().sequence());
  } else if (call_->response.has_progress()) {
    OnProgress(call_->response.progress());
  } else {
    OnAnswer();
  }
  WriteNext();
  if (written_ > 0 || call_->broken || link_.fate.sealed()) ReadNext();
}

void Pipeline::OnResumed(uint64_t last_read) {
  written_ = std::ranges::count_if(
      unanswered_, [&](const auto& exchange) { return exchange->sequence() <= last_read; });
  call_->resumed = true;
  link_.outage.End();
}

void Pipeline::OnProgress(const v1::Progress& message) {
  const auto found = std::ranges::find(unanswered_, message.sequence(), &Exchange::sequence);
  if (found == unanswered_.end()) return;
  LoopProgress progress = {.done = message.done(), .total = message.total()};
  auto value = message.values().begin();
  for (const std::string& name : NamesOfScalars(**found, message))
    progress.scalars[name] = *value++;
  news_[(*found)->stream()] = {++last_serial_, message.sequence(), std::move(progress)};
}

void Pipeline::OnAnswer() {
  if (const v1::Error* loss = FindDeviceLoss(call_->response)) {
    return link_.fate.Seal(FromWire(*loss));
  }
  const auto written = unanswered_.begin() + written_;
  const auto found = std::ranges::find(unanswered_.begin(), written,
                                       call_->response.result().sequence(), &Exchange::sequence);
  if (found == written ||
      found != std::ranges::find(unanswered_, (*found)->stream(), &Exchange::stream)) {
    return link_.fate.Seal({ErrorCode::kInternal, ErrorKind::kSessionLost,
                            "session lost: the daemon answered out of turn"});
  }
  ++received_;
  unacknowledged_bytes_ += call_->response.ByteSizeLong();
  Exchange& exchange = **found;
  exchange.response.Swap(&call_->response);
  hooks_.answered(exchange);
  answered_.Add(exchange.stream(), exchange.sequence());
  unanswered_.erase(found);
  --written_;
}

void Pipeline::OnEnded() {
  const std::unique_ptr<Call> call = std::move(call_);
  const Error error = link_.fate.Judge(link_.connection.ToError(call->status));
  if (link_.fate.sealed()) return;
  if (error.code() == ErrorCode::kUnauthenticated) {
    link_.fate.Seal({error.code(), ErrorKind::kSessionLost,
                     "session lost: the daemon no longer takes its token, as after a restart"});
  } else if (IsCut(call->status) || call->status.ok()) {
    if (!call->only_asks || !call->status.ok()) link_.outage.Begin(error);
    was_reset_ = !call->only_asks && IsReset(call->status.error_message());
    pause_ = call->resumed
                 ? Clock::duration()
                 : std::min<Clock::duration>(2 * pause_ + kFirstRetryPause, kLongestRetryPause);
    next_attempt_ = Clock::now() + pause_;
    wake_.notify_one();
  } else {
    // A drain lets the transfers under way finish.
    link_.fate.SealGently(
        {error.code(), ErrorKind::kSessionLost, std::string("session lost: ") + error.what()});
  }
}

void Pipeline::RunInBackground() {
  Lock lock(mutex_);
  const auto unattended = [&] { return waiters_ == 0 && !link_.fate.sealed(); };
  const auto is_open = [&] {
    return call_ != nullptr && call_->stage == Call::kOpen && call_->resumed;
  };
  while (!link_.fate.sealed()) {
    if (unattended() && (!unanswered_.empty() || !is_open())) {
      Poll(lock, Clock::now() + kTick);
    } else if (wake_.wait_for(lock, kTick) == std::cv_status::timeout) {
      if (unanswered_.empty()) ReadNext();
      while (unattended() && Poll(lock, {})) continue;
      lock.unlock();
      hooks_.tick();
      lock.lock();
    }
  }
}

}  // namespace tensord::client
