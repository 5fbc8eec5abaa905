#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "client/cpp/link.h"
#include "client/cpp/recorder.h"
#include "client/cpp/worker.h"

namespace tensord::client {

// Moves elements to and from the daemon. Each stream has a thread for either direction, so that
// neither waits for the other or for another stream. Thread-safe.
class Transfers {
 public:
  Transfers(Link& link, Recorder& recorder);

  // Once the fate is sealed. Returns when the transfers have failed and the callbacks have run.
  void Close();

  // These define `value`, and set its origin.
  void Upload(uint32_t stream, const std::shared_ptr<Value>& value,
              std::span<const std::byte> bytes, const UploadOptions& options);
  void UploadAsync(uint32_t stream, const std::shared_ptr<Value>& value, Array array,
                   const UploadOptions& options);

  // The elements of a value: from `output`, if there is one and it has them, or else by a call.
  void Read(uint64_t handle, const v1::Output* output, std::span<std::byte> to, Deadline deadline,
            const Progress& progress);
  // Asks by a call for a value's type, and throws its error if it failed.
  TensorType Describe(uint64_t handle, Deadline deadline);

  // For a task that completes a future. The first waits if the stream has too many.
  void AwaitRoomForFuture(uint32_t stream, Deadline deadline);
  void PostFuture(uint32_t stream, std::function<void()> task);

  // Whether the stream has nothing under way and nothing to report.
  bool Quiet(uint32_t stream);
  // Waits for what these streams have begun so far.
  void Await(std::span<const uint32_t> streams, Deadline deadline);
  // Throws the first failure of the stream's background uploads, once.
  void ReportFailure(uint32_t stream);

  std::vector<uint32_t> AllStreams() const;
  std::atomic<uint64_t>& bytes_uploaded() { return bytes_uploaded_; }
  std::atomic<uint64_t>& bytes_downloaded() { return bytes_downloaded_; }

 private:
  struct Lane {
    // Weighed in bytes.
    Worker uploads;
    Worker futures;
    // Guarded by the mutex.
    std::exception_ptr failure;
  };

  // With a new id.
  v1::UploadHeader HeaderFor(const Value& value);
  // Runs a half of the upload with this id, and cancels the upload if that throws.
  void OrCancel(uint64_t id, const std::shared_ptr<Value>& value,
                const std::function<void()>& half);
  v1::DownloadRequest RequestFor(uint64_t handle) const;
  // If memory runs out, tries again once the work under way has given back what it can.
  void WithMemory(const std::function<void()>& attempt, Deadline deadline);
  void AwaitEnded(const Worker& worker, size_t weight, Deadline deadline) const;
  void AwaitBacklog(const Worker& worker, size_t most, Deadline deadline);

  Link& link_;
  Recorder& recorder_;
  std::atomic<uint64_t> bytes_uploaded_ = 0;
  std::atomic<uint64_t> bytes_downloaded_ = 0;
  std::atomic<uint64_t> last_upload_id_ = 0;
  std::mutex mutex_;
  // These come last, since their threads use the rest.
  Worker cancellations_;
  // By stream number.
  std::vector<Lane> lanes_;
};

}  // namespace tensord::client
