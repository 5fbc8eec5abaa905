// Uploads apart from the calls that carry them, so that one call can go on where another broke off.
#pragma once

#include <grpcpp/server_context.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/runtime/session.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

// A tensor on its way in, and then how that ended. Only the call with the latest attempt may add to
// it. Thread-safe.
class Intake : public std::enable_shared_from_this<Intake> {
 public:
  using SessionPtr = std::shared_ptr<runtime::Session>;

  struct Position {
    int64_t bytes;
    int64_t bytes_left;
    // When the device has them.
    kernels::Fence copied;
  };

  // Takes the memory and the handle.
  static absl::StatusOr<std::shared_ptr<Intake>> Start(runtime::Session& session,
                                                       const v1::UploadHeader& header);
  // One that has ended so.
  explicit Intake(const absl::Status& outcome) : outcome_(outcome) {}
  Intake(runtime::TensorWriter writer, runtime::Session::Reservation reservation,
         const v1::UploadHeader& header);
  ~Intake();

  // Cancels the earlier attempt's call. `call` must last until it has left.
  absl::StatusOr<Position> Claim(uint64_t attempt, const grpc::CallbackServerContext& call);
  // Returns the fence of the bytes before these.
  absl::StatusOr<kernels::Fence> Append(uint64_t attempt,
                                        std::span<const std::span<const std::byte>> parts);
  // For the end of a call: with no error, at the end of its chunks. The fence has its status.
  kernels::Fence Leave(const SessionPtr& session, const grpc::CallbackServerContext& call,
                       const absl::Status& status);
  // Unless it has ended.
  void Cancel(const SessionPtr& session);

  const kernels::Fence& outcome() const { return outcome_; }

 private:
  void End(const SessionPtr& session, std::unique_lock<std::mutex> lock, absl::Status status);

  const bool resumable_ = false;
  const bool announced_ = false;
  const kernels::Fence outcome_;

  std::mutex mutex_;
  // Null once it is ending.
  std::shared_ptr<runtime::TensorWriter> writer_;
  runtime::Session::Reservation reservation_{};
  // Of the last chunk.
  kernels::Fence copied_;
  // Of those before it, until they are seen to have succeeded.
  std::vector<kernels::Fence> earlier_;
  std::optional<uint64_t> attempt_;
  const grpc::CallbackServerContext* call_ = nullptr;
};

// A session's resumable uploads by their ids: those under way, and the last to end. Thread-safe.
class Intakes : public std::enable_shared_from_this<Intakes> {
 public:
  absl::StatusOr<std::shared_ptr<Intake>> FindOrStart(runtime::Session& session,
                                                      const v1::UploadHeader& header);
  // Also one whose header has yet to arrive.
  void Cancel(const Intake::SessionPtr& session, uint64_t id);

 private:
  // With the mutex held.
  void NoteEnd(uint64_t id);

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Intake>> by_id_;
  // Oldest first.
  std::deque<uint64_t> ended_;
};

}  // namespace tensord::rpc
