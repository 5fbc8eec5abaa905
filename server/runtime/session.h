#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <typeindex>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "server/plan/explain.h"
#include "server/runtime/batch_run.h"
#include "server/runtime/handles.h"
#include "server/runtime/limits.h"
#include "server/runtime/poller.h"
#include "server/runtime/prefetcher.h"
#include "server/runtime/queues.h"
#include "server/runtime/strand.h"
#include "server/runtime/tenant.h"
#include "server/runtime/transfer.h"

namespace tensord::runtime {

// Gets an operation's outcome, exactly once: perhaps before the call returns, perhaps on another
// thread.
template <typename T>
using Done = std::function<void(T)>;

// Set to stop a batch.
using CancelFlag = std::shared_ptr<std::atomic<bool>>;

// The call that brought a batch. Each part may be empty.
struct Sender {
  // As it passes, a batch that has not begun is answered with CANCELLED at once, and holds nothing
  // any more. In one that has, the ops that have not run fail.
  std::optional<kernels::Fence> cancelled;
  // Fails the loops.
  CancelFlag gone;
  // Called on a worker, so it must be brief.
  std::function<void(LoopProgress)> watch;
};

absl::Status SessionLost();

// One client's handles. Thread-safe: its operations mean what they would one at a time, in the
// order of the calls, and no call blocks.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // A handle whose tensor is on its way.
  struct Reservation {
    Handle handle;
    std::shared_ptr<Cell> cell;
  };

  // With no predictor, it has no memory oracle.
  Session(const Setting& setting, kernels::ThreadPool& workers, Poller& poller, Tenant& tenant,
          std::unique_ptr<oracle::Predictor> predictor = nullptr);
  ~Session();

  // An error means that the batch was refused whole, or that the session has ended.
  void Execute(Batch batch, Done<absl::StatusOr<BatchResult>> done, Sender sender = {});
  // Those of the stream's numbered batches up to `sequence`, present and to come.
  absl::Status CancelLoops(uint32_t stream, uint64_t sequence);
  void Explain(Batch batch, Done<absl::StatusOr<plan::Explanation>> done,
               const std::optional<kernels::Fence>& cancelled = std::nullopt);

  // Null unless the handle names one.
  std::shared_ptr<const ops::Program> ProgramOf(Handle handle);

  // On the session's device, if none is named.
  absl::StatusOr<TensorWriter> StartWriting(const ir::TensorType& type, std::string_view device);
  TensorReader StartReading(Tensor tensor);
  // Makes a handle live. Batches that read it wait until it is fulfilled, which must follow.
  absl::StatusOr<Reservation> Reserve(Handle handle);
  // Those batches get the tensor or the error. After an error the handle ends, unless it is `kept`.
  absl::Status Fulfil(Reservation reservation, absl::StatusOr<Tensor> tensor, bool kept);

  // Cancels its work and frees its tensors. Call it once; `done` runs on another thread.
  void Close(std::function<void()> done);
  // Once it has ended: wakes the batches that wait for an upload, which may never end.
  void AbandonUploads();
  // Why it takes no more work, once it does not: it was closed, or a device was lost.
  absl::Status ended() const;

  // Its one T, made at the first call and dropped when it closes: what a transport keeps between a
  // client's calls.
  template <typename T>
  std::shared_ptr<T> Annex(const auto&... arguments) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<void> passing;
    std::shared_ptr<void>& annex = closed_ ? passing : annexes_[typeid(T)];
    if (annex == nullptr) annex = std::make_shared<T>(arguments...);
    return std::static_pointer_cast<T>(annex);
  }

  // Nothing if it has none. Brings the oracle's counters up to date, which may take a moment.
  std::optional<oracle::Outlook> ConsultOracle();

  Tenant& tenant() const { return tenant_; }
  Account& account() const { return *account_; }
  const std::shared_ptr<Account>& owner() const { return account_; }
  const std::string& device() const { return machine_.names()[setting_.home]; }

 private:
  class BatchTask;
  class ExplainTask;

  // One of the client's streams.
  struct Track {
    std::shared_ptr<Strand> strand;
    Lanes lanes;
    // The ends of its last two batches.
    kernels::Fence last;
    kernels::Fence before_last;
  };

  // Every task holds it, so it is destroyed after the last.
  struct Busy {
    ~Busy();
    std::function<void()> when_idle;
  };

  absl::StatusOr<Scope> Admit(Batch& batch, const kernels::Fence& filled, Charge& charge);
  Predecessors Enqueue(Track& track, const kernels::Fence& end);
  std::shared_ptr<Track> TrackFor(std::optional<uint32_t> stream);
  // With the mutex held, so that the oracle hears of things in their order.
  template <typename... News>
  void TellOracle(const News&... news);

  const Setting setting_;
  Machine& machine_ = setting_.machine;
  kernels::ThreadPool& workers_;
  Poller& poller_;
  Tenant& tenant_;
  const std::shared_ptr<Account> account_;
  const std::shared_ptr<kernels::Share> share_ = std::make_shared<kernels::Share>(tenant_.share());
  std::optional<Prefetcher> prefetcher_;
  std::atomic<bool> closed_ = false;

  // By stream: the last batch whose loops are cancelled.
  std::array<std::atomic<uint64_t>, kMaxStreams> loops_cancelled_{};

  std::mutex mutex_;
  HandleTable handles_{account_};
  uint64_t last_sequence_ = 0;
  absl::flat_hash_map<uint32_t, std::shared_ptr<Track>> tracks_;
  absl::flat_hash_set<std::shared_ptr<Cell>> reserved_;
  std::map<std::type_index, std::shared_ptr<void>> annexes_;
  std::shared_ptr<Busy> busy_ = std::make_shared<Busy>();
};

}  // namespace tensord::runtime
