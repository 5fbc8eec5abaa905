#include "server/runtime/session.h"

#include <fmt/format.h>

#include <chrono>
#include <optional>
#include <utility>

#include "server/runtime/batch_run.h"
#include "server/runtime/inspect.h"
#include "server/runtime/limits.h"

namespace tensord::runtime {
namespace {

// A brief turn may plan this many ops and handles, and do this much work: tens of microseconds.
constexpr size_t kBriefItems = 128;
constexpr double kBriefWork = 1 << 18;
constexpr auto kFullTurn = std::chrono::milliseconds(1);

class ActionTask final : public Task {
 public:
  ActionTask(bool brief, std::function<void()> action)
      : brief_(brief), action_(std::move(action)) {}

  bool Advance(Turn turn) override {
    if (turn == Turn::kBrief && !brief_) return false;
    action_();
    return true;
  }

 private:
  bool brief_;
  std::function<void()> action_;
};

bool IsSmall(const Batch& batch) {
  size_t items = batch.inputs.size() + batch.outputs.size() + batch.release.size();
  if (items + batch.ops.size() > kBriefItems) return false;
  for (const Batch::Op& op : batch.ops) items += 1 + op.operands.size();
  return items <= kBriefItems;
}

}  // namespace

class Session::BatchTask final : public Task {
 public:
  BatchTask(std::shared_ptr<Session> session, Batch batch, Done<absl::StatusOr<BatchResult>> done,
            CancelFlag cancel)
      : session_(std::move(session)),
        batch_(std::move(batch)),
        done_(std::move(done)),
        cancel_(std::move(cancel)) {}

  bool Advance(Turn turn) override {
    if (!run_) {
      if (turn == Turn::kBrief && !IsSmall(batch_)) return false;
      if (const absl::Status refusal = Start(); !refusal.ok()) return Reply(refusal);
    }
    Execution& execution = run_->execution();
    if (turn == Turn::kBrief && execution.plan().work > kBriefWork) return false;

    const Clock::time_point start = Clock::now();
    if (!queued_) queued_ = start - submitted_ - planning_;
    while (!execution.done()) {
      execution.RunStep();
      if (!execution.done() && Clock::now() - start > kFullTurn) return false;
    }
    BatchResult result = run_->Finish();
    result.queued = *queued_;
    return Reply(std::move(result));
  }

 private:
  absl::Status Stopped() const {
    if (session_->closed_) return SessionLost();
    if (cancel_ != nullptr && *cancel_) return absl::CancelledError("cancelled");
    return absl::OkStatus();
  }

  absl::Status Start() {
    if (absl::Status stop = Stopped(); !stop.ok()) return stop;
    uint64_t& last = session_->last_sequence_;
    if (batch_.sequence != 0 && batch_.sequence <= last) {
      return absl::AlreadyExistsError(
          fmt::format("batch {} is not run: the session has reached {}", batch_.sequence, last));
    }
    const Clock::time_point start = Clock::now();
    absl::Status status = run_.emplace(batch_, session_->handles_, session_->lane_).Start([this] {
      return Stopped();
    });
    planning_ = Clock::now() - start;
    if (status.ok()) last = std::max(last, batch_.sequence);
    return status;
  }

  bool Reply(absl::StatusOr<BatchResult> result) {
    // A client that has its answer must find the temporaries gone.
    run_.reset();
    done_(std::move(result));
    return true;
  }

  std::shared_ptr<Session> session_;
  Batch batch_;
  Done<absl::StatusOr<BatchResult>> done_;
  CancelFlag cancel_;
  std::optional<BatchRun> run_;
  const Clock::time_point submitted_ = Clock::now();
  Clock::duration planning_{};
  std::optional<Clock::duration> queued_;
};

absl::Status SessionLost() {
  return absl::NotFoundError(
      "session lost: it was closed, its lease ended or the daemon restarted, and its tensors are "
      "gone; open a new one");
}

Session::Session(Engine& engine, kernels::ThreadPool& workers, std::shared_ptr<Account> totals)
    : strand_(std::make_shared<Strand>(workers)),
      lane_{engine, engine.device().CreateStream(), std::make_shared<Account>(std::move(totals))} {}

Session::~Session() { ReleaseAll(); }

void Session::Execute(Batch batch, Done<absl::StatusOr<BatchResult>> done, CancelFlag cancel) {
  strand_->Submit(std::make_unique<BatchTask>(shared_from_this(), std::move(batch), std::move(done),
                                              std::move(cancel)));
}

void Session::Explain(Batch batch, Done<absl::StatusOr<plan::Explanation>> done) {
  Then(false, [this, batch = std::move(batch), done = std::move(done)] {
    if (closed_) return done(SessionLost());
    done(ExplainBatch(batch, handles_, lane_.engine.device().info().name));
  });
}

void Session::Define(Handle handle, Tensor tensor, Done<absl::Status> done) {
  Then(true, [this, handle, tensor = std::move(tensor), done = std::move(done)]() mutable {
    absl::Status status = closed_ ? SessionLost() : CheckNewHandle(handle, handles_);
    status.Update(CheckHandleCount(handles_.size() + 1));
    if (status.ok()) {
      handles_.emplace(handle, std::move(tensor));
      lane_.account->Add(Counter::kLiveHandles);
    }
    tensor = {};
    done(status);
  });
}

void Session::Close(std::function<void()> done) {
  closed_ = true;
  Then(false, [this, done = std::move(done)] {
    ReleaseAll();
    done();
  });
}

Lane Session::NewLane() const {
  return {lane_.engine, lane_.engine.device().CreateStream(), lane_.account};
}

void Session::Then(bool brief, std::function<void()> action) {
  strand_->Submit(std::make_unique<ActionTask>(
      brief, [self = shared_from_this(), action = std::move(action)] { action(); }));
}

void Session::ReleaseAll() {
  lane_.account->Add(Counter::kLiveHandles, -std::ssize(handles_));
  handles_ = {};
}

}  // namespace tensord::runtime
