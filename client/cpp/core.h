#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/connection.h"
#include "client/cpp/stream.h"
#include "client/cpp/type_rules.h"
#include "client/cpp/worker.h"
#include "tensord/session.h"

namespace tensord::client {

class Core;

// What copies of a Tensor share: a handle, released with the last of them. It holds no other
// value, so a chain of any length is freed without recursion.
struct Value {
  Value(std::shared_ptr<Core> core, uint64_t handle, TensorType type)
      : core(std::move(core)), handle(handle), type(std::move(type)) {}
  Value(const Value&) = delete;
  ~Value();

  // Throws for a tensor that holds nothing.
  static const Value& Of(const Tensor& tensor);
  static Tensor Wrap(std::shared_ptr<const Value> value);

  std::shared_ptr<Core> core;
  uint64_t handle;
  TensorType type;
};

// A session's state, which its tensors share: the batch being recorded and the way to the daemon.
// Thread-safe. No method waits on the daemon while it holds the mutex.
class Core : public std::enable_shared_from_this<Core> {
 public:
  Core(const ConnectOptions& connect, const SessionOptions& options);

  void Close() noexcept;

  const std::string& device() const { return session_.device(); }
  const v1::Limits& limits() const { return session_.limits(); }
  Deadline DeadlineFor(const WaitOptions& options) const;
  // Throws for another session's tensor.
  uint64_t HandleOf(const Tensor& tensor) const;

  std::vector<Tensor> Record(std::string_view name, std::span<const Operand> operands,
                             const Attributes& attributes, bool replace = false);
  Tensor Upload(TensorType type, std::span<const std::byte> bytes, const WaitOptions& options);
  void Release(uint64_t handle);
  // Returns the first of `count` new handles, for a batch built by hand. It must release each one
  // that is not claimed.
  uint64_t ReserveHandles(size_t count);
  // The caller sets the type.
  std::shared_ptr<Value> Claim(uint64_t handle);

  void Flush();
  // Sends what is recorded, asking for these outputs.
  std::shared_ptr<Exchange> Submit(std::span<const uint64_t> fetch,
                                   std::span<const uint64_t> describe, bool attended);
  // Sends what is recorded, then this.
  void Submit(const std::shared_ptr<Exchange>& exchange);
  // One round trip. Throws for a refusal, and for any update lost up to this batch.
  const v1::BatchResult& Wait(const Exchange& exchange, Deadline deadline);
  // Whether every batch has its answer, nothing is recorded and no lost update awaits its report.
  bool Settled();
  // The elements of a value whose `output` is in an answer: from there, or else by a download.
  void Read(const v1::Output& output, std::span<std::byte> to, Deadline deadline,
            const Progress& progress);
  void Post(std::function<void()> task) { worker_.Post(std::move(task)); }

  // Of `batch` after what is recorded has run; without one, of what is recorded.
  Plan Explain(std::optional<v1::Batch> batch, Deadline deadline);
  Counters Stats(Deadline deadline);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // Updates that failed, and that no wait has reported yet.
  struct LostUpdates {
    Error first;
    uint64_t sequence;
    size_t count;
  };

  std::vector<TensorType> ResultTypes(std::string_view name, std::span<const Operand> operands,
                                      const Attributes& attributes);
  std::vector<TensorType> Infer(const v1::InferRequest& request);
  Tensor Adopt(uint64_t handle, TensorType type);

  Lock LockOpen();
  // Locks, once the batch has room for an op or an input that defines `handles`.
  Lock LockWithRoom(size_t handles);
  // These need the mutex.
  bool HasWork() const;
  std::shared_ptr<Exchange> SendRecorded(bool attended);
  void SendIfAny();

  void OnAnswer(const Exchange& exchange);
  void OnTick();

  const SessionOptions options_;
  const Connection connection_;
  const TypeRules rules_;
  const v1::OpenSessionResponse session_;

  std::atomic<uint64_t> round_trips_ = 0;
  std::atomic<uint64_t> bytes_uploaded_ = 0;
  std::atomic<uint64_t> bytes_downloaded_ = 0;

  std::mutex mutex_;
  std::shared_ptr<Exchange> recorded_ = std::make_shared<Exchange>();
  size_t recorded_bytes_ = 0;
  // Whether the last tick already saw `recorded_` hold nothing but releases.
  bool releases_waiting_ = false;
  uint64_t next_handle_ = 1;
  // Those defined, less those whose release has been sent.
  uint64_t live_handles_ = 0;
  // By serialized request.
  std::map<std::string, std::vector<TensorType>> inferred_;
  size_t inferred_bytes_ = 0;
  bool closed_ = false;

  // For what answers leave behind. Taken after the other mutex and the stream's.
  std::mutex answers_mutex_;
  std::optional<LostUpdates> lost_updates_;
  std::vector<uint64_t> refused_releases_;

  // Last, since their threads use the rest.
  Worker worker_;
  Stream stream_;
};

}  // namespace tensord::client
