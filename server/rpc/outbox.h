#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <bitset>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "server/rpc/kept_answers.h"
#include "server/runtime/limits.h"
#include "server/runtime/quota.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// The answers to the batches that ExecuteStream has read. A call that cannot be resumed has its
// own, and is attempt 0. Resumable calls share their session's, and only the latest attempt is
// served. Thread-safe.
class Outbox {
 public:
  // The call that writes the answers. It is called with no lock of the outbox's held.
  class Carrier {
   public:
    virtual ~Carrier() = default;
    // `Next` may have something.
    virtual void OnNews() = 0;
    virtual void OnTakenOver(const absl::Status& why) = 0;
  };

  // The place of one batch's answer. It lasts until it is completed.
  struct Answer {
    uint32_t stream = 0;
    // Why the batch must not run, if it must not.
    absl::Status refusal;
    v1::ExecuteStreamResponse message;
    std::optional<grpc::ByteBuffer> ready;
    // The latest, until it is written.
    std::optional<grpc::ByteBuffer> progress;
  };

  // Answers are charged to `account`.
  explicit Outbox(std::shared_ptr<runtime::Account> account) : account_(std::move(account)) {}

  // Takes over from the earlier attempt. The carrier will write what follows the `received`
  // answers.
  absl::Status Attach(std::weak_ptr<Carrier> carrier, uint64_t attempt, uint64_t received);
  absl::Status Acknowledge(uint64_t attempt, uint64_t received);

  // Hold it from `Reserve` until the session has the batch, or the next attempt's could overtake
  // it.
  std::mutex& turn() { return turn_; }
  // From here on the batch counts as read. Null for an attempt that has been taken over.
  Answer* Reserve(uint64_t attempt, const v1::Batch& batch);
  void Report(Answer& answer, const v1::ExecuteStreamResponse& progress);
  void Complete(Answer& answer, const absl::Status& refusal);

  // The next message to write, if there is one yet.
  std::optional<grpc::ByteBuffer> Next(uint64_t attempt);
  // Whether to read another batch, with so many messages being written.
  bool HasRoom(size_t writing) const;
  // Whether nothing is to be written, now or later.
  bool empty() const;

 private:
  using Streams = std::bitset<runtime::kMaxStreams>;

  // These need the mutex.
  absl::Status CheckSequence(uint64_t sequence) const;
  void Notify(std::unique_lock<std::mutex> lock);

  const std::shared_ptr<runtime::Account> account_;
  std::mutex turn_;
  mutable std::mutex mutex_;
  std::weak_ptr<Carrier> carrier_;
  uint64_t attempt_ = 0;
  bool owes_resumed_ = false;
  uint64_t last_read_ = 0;
  Streams used_;
  // Never yet written, in the order of their batches.
  std::list<Answer> unwritten_;
  KeptAnswers kept_;
  // The answers that the client has, or that this attempt has written.
  uint64_t written_ = 0;
};

}  // namespace tensord::rpc
