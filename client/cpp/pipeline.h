#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "client/cpp/frontier.h"
#include "client/cpp/link.h"

namespace grpc {
class CompletionQueue;
}

namespace tensord::client {

struct Origin;

// For each loop that an op is or holds, the names of the scalars that it reports.
using LoopReports = std::set<std::vector<std::string>>;
using OnLoop = std::function<void(const LoopProgress&)>;

// A batch and, once `Pipeline::Await` has returned for it, its answer.
struct Exchange {
  v1::ExecuteStreamRequest request;
  v1::ExecuteStreamResponse response;
  // Its refusal concerns its sender alone.
  bool hand_built = false;
  // By the position of their op.
  std::map<uint32_t, LoopReports> loops;
  // That of the values which it makes, if its ops were recorded.
  std::shared_ptr<Origin> origin;

  v1::Batch& batch() { return *request.mutable_batch(); }
  uint64_t sequence() const { return request.batch().sequence(); }
  uint32_t stream() const { return request.batch().stream(); }
  // Throws if the batch was refused.
  const v1::BatchResult& result() const;
};

// A session's ExecuteStream call: numbers batches, sends them in order and matches their answers,
// which keep that order only within a stream. Thread-safe.
//
// A thread that waits polls gRPC itself, so that a round trip costs no hand-off; other waiters
// sleep until it has news. A background thread polls only while nobody waits.
//
// If the call breaks, whoever polls opens one that takes over: the daemon repeats the answers that
// were lost, and the client the batches.
class Pipeline {
 public:
  struct Hooks {
    // Sees each answer before its waiter does. Must not call the pipeline.
    std::function<void(const Exchange&)> answered;
    // Called a few times a second from the background thread.
    std::function<void()> tick;
  };

  Pipeline(Link& link, Hooks hooks);
  ~Pipeline();

  // Returns the batch's number, and never blocks. Unless the caller is about to wait, the
  // background thread sees it through.
  uint64_t Send(std::shared_ptr<Exchange> exchange, bool attended);

  bool Answered(const Frontier& batches) const;
  size_t unanswered(uint32_t stream) const;

  // If these throw for a deadline or an unreachable daemon, the batches still run when they can.
  void Await(const Frontier& batches, Deadline deadline, const OnLoop& on_loop);
  void AwaitFewerThan(size_t unanswered, uint32_t stream, Deadline deadline);

  // Those in any of the batches that is not yet answered.
  void CancelLoops(const Frontier& batches);

  // Seals the fate, if nothing has yet.
  void Close();

 private:
  struct Call;
  using Lock = std::unique_lock<std::mutex>;

  struct News {
    uint64_t serial;
    uint64_t sequence;
    LoopProgress progress;
  };

  template <typename Condition>
  void AwaitUntil(Condition done, Deadline deadline);
  void RunInBackground();

  // These need the mutex.
  size_t CountUnanswered(uint32_t stream) const;
  // The oldest of these batches that came after the serial `seen`, or null.
  const News* NewsOf(const Frontier& batches, uint64_t seen) const;
  void Open();
  void WriteNext();
  void ReadNext();
  bool Poll(Lock& lock, Deadline deadline);
  void OnWritten(bool ok);
  void OnRead(bool ok);
  void OnResumed(uint64_t last_read);
  void OnProgress(const v1::Progress& message);
  void OnAnswer();
  void OnEnded();

  Link& link_;
  const Hooks hooks_;
  const std::unique_ptr<grpc::CompletionQueue> events_;

  mutable std::mutex mutex_;
  std::condition_variable polled_;
  std::condition_variable wake_;
  // Null between a drop and the next try.
  std::unique_ptr<Call> call_;
  // Oldest first. The first `written_` are with the daemon, or have been handed to gRPC.
  std::deque<std::shared_ptr<Exchange>> unanswered_;
  size_t written_ = 0;
  uint64_t last_sequence_ = 0;
  Frontier answered_;
  // The latest of each stream.
  std::map<uint32_t, News> news_;
  uint64_t last_serial_ = 0;
  int waiters_ = 0;
  bool polling_ = false;
  bool answers_quickly_ = false;
  Clock::time_point awake_until_;
  uint64_t attempts_ = 0;
  Clock::duration pause_{};
  bool was_reset_ = false;
  Clock::time_point next_attempt_;
  // Answers, over all attempts, and the bytes of those that the daemon has not been told of.
  uint64_t received_ = 0;
  size_t unacknowledged_bytes_ = 0;
  std::thread background_;
};

}  // namespace tensord::client
