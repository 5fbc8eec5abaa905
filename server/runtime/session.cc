#include "server/runtime/session.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "server/graph/error.h"
#include "server/runtime/explain_batch.h"
#include "server/runtime/limits.h"
#include "server/runtime/revocation.h"

namespace tensord::runtime {
namespace {

absl::Status NoSuchStream(uint32_t stream) {
  return absl::ResourceExhaustedError(fmt::format(
      "stream {} is past the limit: a session has streams 0 to {}", stream, kMaxStreams - 1));
}

absl::Status CallCancelled() { return absl::CancelledError("cancelled"); }

// For a renamed batch while it waits, with its task, its call and a session that may be its own.
absl::StatusOr<Charge> ChargeFor(const Batch& batch, const Scope& scope,
                                 std::shared_ptr<Account> account) {
  constexpr size_t kCallBytes = 16 << 10;
  constexpr size_t kProgramBytes = 1 << 10;
  size_t bytes = kCallBytes + batch.outputs.size() * sizeof(Batch::Output) +
                 batch.release.capacity() * sizeof(Handle) + batch.programs.size() * kProgramBytes +
                 scope.names.size() * (sizeof(Scope::Name) + sizeof(Cell));
  for (const Batch::Input& input : batch.inputs) {
    bytes += sizeof input + input.data.size() + input.device.size();
  }
  for (const Batch::Op& op : batch.ops) bytes += BytesOf(op);
  const bool only_frees_or_reads = scope.named_by_ops == 0 && batch.ops.empty();
  return Charge::Take(std::move(account), Counter::kQueuedBytes, static_cast<int64_t>(bytes),
                      only_frees_or_reads ? Quota::kReserveBytes : 0);
}

class NothingLeft final : public Task {
 public:
  Pause Advance(Turn /*turn*/) override { return std::nullopt; }
};

}  // namespace

class Session::BatchTask final : public RevocableTask {
 public:
  // With the session's mutex held.
  BatchTask(Session& session, std::shared_ptr<Track> track, Batch batch, Scope scope, Charge charge,
            kernels::Fence filled, Done<absl::StatusOr<BatchResult>> done, Sender sender)
      : busy_(session.busy_),
        session_(session.shared_from_this()),
        track_(std::move(track)),
        batch_(std::move(batch)),
        scope_(std::move(scope)),
        charge_(std::move(charge)),
        counted_(session.account_, Counter::kQueuedBatches, 1),
        previous_(track_->last),
        filled_(std::move(filled)),
        done_(std::move(done)),
        sender_(std::move(sender)),
        run_(std::in_place, batch_, scope_, track_->lanes, session.setting_,
             session.Enqueue(*track_, filled_),
             Audience{[this] { return Stopped(); }, [this] { return LoopsStopped(); },
                      std::move(sender_.watch)}) {}

  Pause Advance(Turn turn) override {
    if (Pause pause = run_->Advance(turn)) return pause;
    absl::StatusOr<BatchResult> result = run_->TakeResult();
    if (const absl::Status ended = session_->ended(); !ended.ok()) result = ended;
    // Whoever hears of the end must find the temporaries gone, and be free to overwrite the rest.
    LetGo();
    done_(std::move(result));
    filled_.Signal();
    return std::nullopt;
  }

  bool StepsAside() override { return run_->in_flight(); }

  bool has_begun() const override { return run_->has_begun(); }

  std::unique_ptr<Task> Remains() override {
    const auto cause = MakeCause(CallCancelled(), batch_.sequence);
    return std::make_unique<BatchRemains>(batch_, scope_, cause, previous_, filled_, busy_,
                                          session_->account_);
  }

  void Revoke() override {
    LetGo();
    done_(CallCancelled());
  }

 private:
  void LetGo() {
    run_.reset();
    scope_ = {};
    charge_ = {};
    counted_ = {};
  }

  absl::Status Stopped() const {
    if (sender_.cancelled && sender_.cancelled->passed()) return CallCancelled();
    return session_->ended();
  }

  absl::Status LoopsStopped() const {
    if (sender_.gone && *sender_.gone) return absl::CancelledError("its client went away");
    const bool cancelled = batch_.sequence != 0 && batch_.stream &&
                           batch_.sequence <= session_->loops_cancelled_[*batch_.stream];
    return cancelled ? CallCancelled() : absl::OkStatus();
  }

  std::shared_ptr<Busy> busy_;
  std::shared_ptr<Session> session_;
  std::shared_ptr<Track> track_;
  Batch batch_;
  Scope scope_;
  Charge charge_;
  Charge counted_;
  kernels::Fence previous_;
  kernels::Fence filled_;
  Done<absl::StatusOr<BatchResult>> done_;
  Sender sender_;
  std::optional<BatchRun> run_;
};

class Session::ExplainTask final : public RevocableTask {
 public:
  // With the session's mutex held.
  ExplainTask(Session& session, Batch batch, Scope scope, Charge charge,
              Done<absl::StatusOr<plan::Explanation>> done)
      : busy_(session.busy_),
        setting_(session.setting_),
        batch_(std::move(batch)),
        scope_(std::move(scope)),
        charge_(std::move(charge)),
        done_(std::move(done)) {}

  Pause Advance(Turn turn) override {
    if (Pause pause = scope_.AwaitImports()) return pause;
    if (turn == Turn::kBrief) return kernels::Fence();
    plan::Explanation explanation = ExplainBatch(batch_, scope_, setting_);
    scope_ = {};
    charge_ = {};
    done_(std::move(explanation));
    return std::nullopt;
  }

  bool has_begun() const override { return false; }
  std::unique_ptr<Task> Remains() override { return std::make_unique<NothingLeft>(); }
  void Revoke() override {
    scope_ = {};
    charge_ = {};
    done_(CallCancelled());
  }

 private:
  std::shared_ptr<Busy> busy_;
  Setting setting_;
  Batch batch_;
  Scope scope_;
  Charge charge_;
  Done<absl::StatusOr<plan::Explanation>> done_;
};

absl::Status SessionLost() {
  return absl::NotFoundError(
      "session lost: it was closed, its lease ended or the daemon restarted, and its tensors are "
      "gone; open a new one");
}

Session::Busy::~Busy() {
  if (when_idle) when_idle();
}

Session::Session(const Setting& setting, kernels::ThreadPool& workers, Poller& poller,
                 Tenant& tenant, std::unique_ptr<oracle::Predictor> predictor)
    : setting_(setting),
      workers_(workers),
      poller_(poller),
      tenant_(tenant),
      account_(std::make_shared<Account>(tenant.account())) {
  ++machine_[setting_.home].sessions;
  tenant_.quota().AddSession(*account_);
  if (predictor == nullptr) return;
  prefetcher_.emplace(std::move(predictor), *account_, [this](Handle handle) {
    const std::lock_guard lock(mutex_);
    return handles_.BufferOf(handle);
  });
}

Session::~Session() {
  tenant_.quota().RemoveSession(*account_);
  account_->Add(Counter::kLiveHandles, -handles_.size());
  if (!closed_) --machine_[setting_.home].sessions;
}

template <typename... News>
void Session::TellOracle(const News&... news) {
  if (!prefetcher_ || !prefetcher_->Record(news...)) return;
  poller_.Add([self = shared_from_this()] { return self->prefetcher_->Poll(); });
}

std::optional<oracle::Outlook> Session::ConsultOracle() {
  return prefetcher_ ? std::optional(prefetcher_->Consult()) : std::nullopt;
}

void Session::Execute(Batch batch, Done<absl::StatusOr<BatchResult>> done, Sender sender) {
  kernels::Fence filled = kernels::Fence::Pending();
  Revocation revocation(sender.cancelled);
  Charge charge;
  // Held until the task is in its queue, so that none there waits for one behind it.
  std::unique_lock lock(mutex_);
  auto scope = Admit(batch, filled, charge);
  if (!scope.ok()) {
    lock.unlock();
    return done(scope.status());
  }
  const std::shared_ptr<Track> track = TrackFor(batch.stream);
  TellOracle(batch, *scope, track->last);
  const bool idle = track->strand->Push(revocation.Cover(std::make_unique<BatchTask>(
      *this, track, std::move(batch), *std::move(scope), std::move(charge), std::move(filled),
      std::move(done), std::move(sender))));
  lock.unlock();
  revocation.Arm();
  if (idle) track->strand->Start();
}

absl::Status Session::CancelLoops(uint32_t stream, uint64_t sequence) {
  if (stream >= kMaxStreams) return NoSuchStream(stream);
  const std::lock_guard lock(mutex_);
  loops_cancelled_[stream] = std::max<uint64_t>(loops_cancelled_[stream], sequence);
  return ended();
}

absl::StatusOr<Scope> Session::Admit(Batch& batch, const kernels::Fence& filled, Charge& charge) {
  if (absl::Status status = ended(); !status.ok()) return status;
  if (batch.sequence != 0 && batch.sequence <= last_sequence_) {
    return absl::AlreadyExistsError(fmt::format("batch {} is not run: the session has reached {}",
                                                batch.sequence, last_sequence_));
  }
  if (batch.stream >= kMaxStreams) return NoSuchStream(*batch.stream);
  auto scope = handles_.Rename(batch);
  if (!scope.ok()) return scope;
  auto taken = ChargeFor(batch, *scope, account_);
  if (!taken.ok()) return taken.status();
  charge = *std::move(taken);
  const int64_t before = handles_.size();
  handles_.Commit(batch, *scope, filled);
  account_->Add(Counter::kLiveHandles, handles_.size() - before);
  last_sequence_ = std::max(last_sequence_, batch.sequence);
  return scope;
}

Predecessors Session::Enqueue(Track& track, const kernels::Fence& end) {
  Predecessors predecessors = {track.last, track.before_last};
  for (const auto& [number, other] : tracks_) {
    if (!other->last.passed()) predecessors.all.push_back(other->last);
  }
  track.before_last = std::exchange(track.last, end);
  return predecessors;
}

std::shared_ptr<Session::Track> Session::TrackFor(std::optional<uint32_t> stream) {
  std::shared_ptr<Track> own;
  std::shared_ptr<Track>& track = stream ? tracks_[*stream] : own;
  if (track == nullptr) {
    track = std::make_shared<Track>(
        Track{std::make_shared<Strand>(workers_, share_), {machine_, tenant_, account_, stream}});
  }
  return track;
}

void Session::Explain(Batch batch, Done<absl::StatusOr<plan::Explanation>> done,
                      const std::optional<kernels::Fence>& cancelled) {
  std::unique_lock lock(mutex_);
  const absl::Status status = ended();
  auto scope = status.ok() ? handles_.Rename(batch) : status;
  auto charge = scope.ok() ? ChargeFor(batch, *scope, account_) : scope.status();
  if (!charge.ok()) {
    lock.unlock();
    return done(charge.status());
  }
  const auto strand = std::make_shared<Strand>(workers_, share_);
  Revocation revocation(cancelled);
  const bool idle = strand->Push(revocation.Cover(std::make_unique<ExplainTask>(
      *this, std::move(batch), *std::move(scope), *std::move(charge), std::move(done))));
  lock.unlock();
  revocation.Arm();
  if (idle) strand->Start();
}

std::shared_ptr<const ops::Program> Session::ProgramOf(Handle handle) {
  const std::lock_guard lock(mutex_);
  return handles_.ProgramOf(handle);
}

absl::StatusOr<TensorWriter> Session::StartWriting(const ir::TensorType& type,
                                                   std::string_view device) {
  const auto id = machine_.Find(device, setting_.home);
  if (!id.ok()) return id.status();
  return TensorWriter::Start(machine_, *id, account_, type);
}

TensorReader Session::StartReading(Tensor tensor) {
  return {machine_, account_, std::move(tensor)};
}

absl::StatusOr<Session::Reservation> Session::Reserve(Handle handle) {
  const std::lock_guard lock(mutex_);
  if (absl::Status status = ended(); !status.ok()) return status;
  auto cell = handles_.Add(handle);
  if (!cell.ok()) return cell.status();
  account_->Add(Counter::kLiveHandles);
  reserved_.insert(*cell);
  TellOracle(oracle::Event{oracle::Event::Kind::kBirth, handle});
  return Reservation{handle, *std::move(cell)};
}

absl::Status Session::Fulfil(Reservation reservation, absl::StatusOr<Tensor> tensor, bool kept) {
  const Handle handle = reservation.handle;
  std::shared_ptr<Cell> cell = std::move(reservation.cell);
  absl::Status status = tensor.status();
  {
    const std::lock_guard lock(mutex_);
    if (reserved_.erase(cell) == 0) return ended();
    status.Update(ended());
    const int64_t before = handles_.size();
    if (!status.ok() && !kept) handles_.Remove(handle, *cell);
    if (handles_.size() < before) TellOracle(oracle::Event{oracle::Event::Kind::kDeath, handle});
    account_->Add(Counter::kLiveHandles, handles_.size() - before);
  }
  if (status.ok()) {
    cell->entry = *std::move(tensor);
  } else {
    const std::string context = fmt::format("the upload of handle {}", handle);
    cell->entry = MakeCause(graph::WithContext(status, context));
  }
  const kernels::Fence filled = cell->filled;
  cell.reset();
  filled.Signal();
  return status;
}

void Session::Close(std::function<void()> done) {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  --machine_[setting_.home].sessions;
  account_->Add(Counter::kLiveHandles, -handles_.size());
  busy_->when_idle = std::move(done);
  // Freeing a million tensors is work for a worker.
  workers_.Post([self = shared_from_this(), busy = std::move(busy_),
                 annexes = std::exchange(annexes_, {}),
                 handles = std::exchange(handles_, HandleTable(account_))]() mutable {
    self->AbandonUploads();
    self->ConsultOracle();
    annexes.clear();
    handles = HandleTable(nullptr);
    busy.reset();
  });
  tracks_.clear();
}

void Session::AbandonUploads() {
  std::unique_lock lock(mutex_);
  const auto reserved = std::exchange(reserved_, {});
  lock.unlock();
  for (const std::shared_ptr<Cell>& cell : reserved) {
    cell->entry = MakeCause(ended());
    cell->filled.Signal();
  }
}

absl::Status Session::ended() const {
  if (machine_.lost().passed()) return machine_.lost().status();
  return closed_ ? SessionLost() : absl::OkStatus();
}

}  // namespace tensord::runtime
