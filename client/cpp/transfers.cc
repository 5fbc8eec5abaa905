#include "client/cpp/transfers.h"

#include <algorithm>
#include <numeric>

#include "client/cpp/chunks.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

// An upload of this size rides in a batch.
constexpr size_t kMaxInlineBytes = size_t{1} << 20;
// On one stream. With more under way, the next waits.
constexpr size_t kMaxUploadBacklog = size_t{256} << 20;
constexpr size_t kMaxFutures = 64;

}  // namespace

Transfers::Transfers(Link& link, Recorder& recorder)
    : link_(link), recorder_(recorder), lanes_(link.limits().max_streams()) {}

void Transfers::Close() {
  for (Lane& lane : lanes_) {
    lane.uploads.Stop();
    lane.futures.Stop();
  }
  cancellations_.Stop();
}

void Transfers::Upload(uint32_t stream, const std::shared_ptr<Value>& value,
                       std::span<const std::byte> bytes, const UploadOptions& options) {
  if (bytes.size() <= kMaxInlineBytes) {
    auto input = std::make_unique<v1::Input>();
    SetInput(value->handle, value->type, *value->device, *input);
    SetElements(bytes, *input->mutable_tensor());
    recorder_.Add(stream, std::move(input), value);
  } else {
    const Deadline deadline = link_.DeadlineFor(options.timeout);
    recorder_.AddUpload(stream, *value);
    const auto attempt = [&] {
      const v1::UploadHeader header = HeaderFor(*value);
      OrCancel(header.id(), value,
               [&] { Uploader(link_, header).Send(bytes, deadline, options.progress); });
    };
    WithMemory(attempt, deadline);
  }
  bytes_uploaded_ += bytes.size();
}

void Transfers::UploadAsync(uint32_t stream, const std::shared_ptr<Value>& value, Array array,
                            const UploadOptions& options) {
  const size_t size = array.bytes().size();
  if (size <= kMaxInlineBytes) return Upload(stream, value, array.bytes(), options);

  Lane& lane = lanes_[stream];
  const Deadline deadline = link_.DeadlineFor(options.timeout);
  recorder_.AddUpload(stream, *value);
  AwaitBacklog(lane.uploads, kMaxUploadBacklog, deadline);
  uint64_t id = 0;
  std::shared_ptr<Uploader> uploader;
  const auto reserve = [&] {
    const v1::UploadHeader header = HeaderFor(*value);
    id = header.id();
    uploader = std::make_shared<Uploader>(link_, header);
    OrCancel(id, value, [&] { uploader->Reserve(deadline); });
  };
  WithMemory(reserve, deadline);

  // It holds the value, so that the handle outlasts the call.
  auto send = [this, &lane, id, value, uploader = std::move(uploader), progress = options.progress,
               array = std::make_shared<Array>(std::move(array))]() mutable {
    try {
      OrCancel(id, value, [&] {
        std::exchange(uploader, nullptr)->Send(array->bytes(), Deadline::max(), progress);
      });
      bytes_uploaded_ += array->bytes().size();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!lane.failure) lane.failure = std::current_exception();
    }
  };
  lane.uploads.Post(std::move(send), size);
}

void Transfers::Read(uint64_t handle, const v1::Output* output, std::span<std::byte> to,
                     Deadline deadline, const Progress& progress) {
  if (output != nullptr && output->has_tensor()) {
    CopyElements(output->tensor(), to);
  } else {
    ++link_.round_trips;
    Download(link_, RequestFor(handle), to, deadline, progress);
  }
  bytes_downloaded_ += to.size();
}

TensorType Transfers::Describe(uint64_t handle, Deadline deadline) {
  ++link_.round_trips;
  return DownloadType(link_, RequestFor(handle), deadline);
}

void Transfers::AwaitRoomForFuture(uint32_t stream, Deadline deadline) {
  AwaitBacklog(lanes_[stream].futures, kMaxFutures - 1, deadline);
}

void Transfers::PostFuture(uint32_t stream, std::function<void()> task) {
  lanes_[stream].futures.Post(std::move(task));
}

bool Transfers::Quiet(uint32_t stream) {
  const Lane& lane = lanes_[stream];
  if (lane.uploads.backlog() > 0 || lane.futures.backlog() > 0) return false;
  const std::lock_guard lock(mutex_);
  return !lane.failure;
}

void Transfers::Await(std::span<const uint32_t> streams, Deadline deadline) {
  // Noted first, so that what other threads begin meanwhile does not lengthen the wait.
  std::vector<std::pair<const Worker*, size_t>> begun;
  for (const uint32_t stream : streams) {
    for (const Worker* worker : {&lanes_[stream].uploads, &lanes_[stream].futures}) {
      begun.emplace_back(worker, worker->posted());
    }
  }
  for (const auto& [worker, weight] : begun) AwaitEnded(*worker, weight, deadline);
}

void Transfers::ReportFailure(uint32_t stream) {
  const std::lock_guard lock(mutex_);
  if (const auto failure = std::exchange(lanes_[stream].failure, nullptr)) {
    std::rethrow_exception(failure);
  }
}

std::vector<uint32_t> Transfers::AllStreams() const {
  std::vector<uint32_t> streams(lanes_.size());
  std::iota(streams.begin(), streams.end(), 0);
  return streams;
}

v1::UploadHeader Transfers::HeaderFor(const Value& value) {
  v1::UploadHeader header;
  header.set_session(link_.id());
  header.set_id(++last_upload_id_);
  header.set_handle(value.handle);
  header.set_device(*value.device);
  SetType(value.type, *header.mutable_type());
  return header;
}

void Transfers::OrCancel(uint64_t id, const std::shared_ptr<Value>& value,
                         const std::function<void()>& half) {
  try {
    half();
  } catch (...) {
    // It holds the value, whose release must not overtake an upload that is still to arrive.
    cancellations_.Post([this, id, value] {
      v1::CancelUploadRequest request;
      request.set_session(link_.id());
      request.set_id(id);
      try {
        link_.Call<v1::CancelUploadResponse>("CancelUpload", request, Deadline::max(),
                                             link_.EndlessPatience());
      } catch (const Error&) {
        // The session is ending, and the upload with it.
      }
    });
    throw;
  }
}

v1::DownloadRequest Transfers::RequestFor(uint64_t handle) const {
  v1::DownloadRequest request;
  request.set_session(link_.id());
  request.set_handle(handle);
  return request;
}

void Transfers::WithMemory(const std::function<void()>& attempt, Deadline deadline) {
  try {
    ++link_.round_trips;
    return attempt();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
  }
  link_.round_trips += 2;
  Await(AllStreams(), deadline);
  AwaitEnded(cancellations_, cancellations_.posted(), deadline);
  recorder_.Await(recorder_.FlushAll(), deadline);
  attempt();
}

void Transfers::AwaitEnded(const Worker& worker, size_t weight, Deadline deadline) const {
  Patience patience = link_.NewPatience();
  while (!worker.AwaitEnded(weight, std::min(deadline, Clock::now() + Patience::kTick))) {
    if (Clock::now() >= deadline) throw link_.connection.Timeout();
    if (patience.HasRunOut()) throw patience.error();
  }
}

void Transfers::AwaitBacklog(const Worker& worker, size_t most, Deadline deadline) {
  if (worker.backlog() <= most) return;
  ++link_.round_trips;
  AwaitEnded(worker, worker.posted() - most, deadline);
}

}  // namespace tensord::client
