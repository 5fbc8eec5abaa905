#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "client/cpp/connection.h"

namespace grpc {
class CompletionQueue;
}

namespace tensord::client {

// A batch and, once `Stream::Await` has returned for it, its answer.
struct Exchange {
  v1::ExecuteStreamRequest request;
  v1::ExecuteStreamResponse response;
  // Its refusal concerns its sender alone.
  bool hand_built = false;

  v1::Batch& batch() { return *request.mutable_batch(); }
  uint64_t sequence() const { return request.batch().sequence(); }
};

// A session's ExecuteStream: numbers batches, sends them in order and matches their answers.
// Thread-safe.
//
// A thread that waits polls gRPC itself, so that a round trip costs no hand-off; other waiters
// sleep until it has news. A background thread polls only while nobody waits. It also notices an
// idle stream that has dropped, and reopens it.
class Stream {
 public:
  struct Hooks {
    // Sees each answer before its waiter does. Must not call the stream.
    std::function<void(const Exchange&)> answered;
    // Called a few times a second from the background thread.
    std::function<void()> tick;
  };

  Stream(const Connection& connection, std::string session, Hooks hooks);
  ~Stream();

  // Never blocks. Unless the caller is about to wait, the background thread sees it through.
  void Send(std::shared_ptr<Exchange> exchange, bool attended);

  // Waits until every batch up to `sequence` has its answer. If this throws for a deadline or an
  // unreachable daemon, those batches still run when they can.
  void Await(uint64_t sequence, Deadline deadline);

  uint64_t last_sequence() const;
  size_t unanswered() const;

  // Ends the waits in progress, and all later ones.
  void Close();

 private:
  struct Call;
  using Lock = std::unique_lock<std::mutex>;

  // All but the last need the mutex.
  void Open();
  void WriteNext();
  void ReadNext();
  bool Poll(Lock& lock, Deadline deadline);
  void OnWritten(bool ok);
  void OnRead(bool ok);
  void OnEnded();
  void Fail(const Error& error);
  void RunInBackground();

  const Connection& connection_;
  const std::string session_;
  const Hooks hooks_;
  const std::unique_ptr<grpc::CompletionQueue> events_;

  mutable std::mutex mutex_;
  std::condition_variable polled_;
  std::condition_variable wake_;
  // Null between a drop and the next try.
  std::unique_ptr<Call> call_;
  // Oldest first. The first `written_` have been handed to gRPC.
  std::deque<std::shared_ptr<Exchange>> unanswered_;
  size_t written_ = 0;
  uint64_t last_sequence_ = 0;
  uint64_t last_answered_ = 0;
  int waiters_ = 0;
  bool polling_ = false;
  Clock::time_point last_poll_ = Clock::now();
  uint64_t failed_opens_ = 0;
  std::optional<Error> open_error_;
  // Once set, nothing more is sent.
  std::optional<Error> fatal_;
  std::thread background_;
};

}  // namespace tensord::client
