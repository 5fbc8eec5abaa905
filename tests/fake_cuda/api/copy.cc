// Copies between the host and a GPU, within a GPU, and between GPUs.
#include <algorithm>
#include <cstring>
#include <optional>

#include "tests/fake_cuda/api/call.h"
#include "tests/fake_cuda/api/stream.h"
#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/machine/footprint.h"

namespace fake_cuda {
namespace {

enum class Direction : uint8_t { kUpload, kDownload };

size_t Fingerprint(Range range) {
  return std::hash<std::string_view>()({range.data(), range.size()});
}

void RequireOnDevice(Range range, int device) {
  const int actual = AddressSpace::Get().Find(range, "copy")->device;
  Require(actual == device, CUDA_ERROR_INVALID_VALUE, "wrong GPU: {:#x} is {}, not on GPU {}",
          range.begin, actual == kHost ? "pinned memory" : fmt::format("on GPU {}", actual),
          device);
}

void TraceCopy(const Stream& stream, std::string_view direction, Range range, bool pinned) {
  Trace("copy", {{"device", stream.device},
                 {"stream", stream.id},
                 {"direction", direction},
                 {"bytes", static_cast<int64_t>(range.size())},
                 {"pinned", pinned}});
}

void Store(const char* from, Range to, Footprint& footprint) {
  footprint.Open(to, "write").Write(to);
  std::memcpy(to.data(), from, to.size());
}

void Fetch(Range from, char* to, Footprint& footprint) {
  Visit& visit = footprint.Open(from, "read");
  visit.Carry(from);
  std::memcpy(to, from.data(), from.size());
  const char* written = visit.written(from.begin);
  if (std::memchr(written, 0, from.size()) == nullptr) return;
  for (uint64_t i = 0; i < from.size(); ++i) to[i] = written[i] != 0 ? to[i] : kPoison;
}

Work Transfer(Direction direction, std::function<void(Footprint&)> run) {
  return direction == Direction::kUpload ? Work{"an upload", "hold-uploads", std::move(run)}
                                         : Work{"a download", "hold-downloads", std::move(run)};
}

// An upload is staged at once. A download blocks, but the caller may not count on that.
void CopyPageable(Stream& stream, Direction direction, Range host, Range device) {
  if (direction == Direction::kUpload) {
    auto staged = std::make_shared<std::string>(host.data(), host.size());
    stream.Submit(Transfer(direction, [=](Footprint& to) { Store(staged->data(), device, to); }));
    return;
  }
  stream.Submit(Transfer(direction, [=](Footprint& from) { Fetch(device, host.data(), from); }));
  Trace("synchronize", {{"device", stream.device}, {"stream", stream.id}, {"on", "pageable"}});
  Timeline::Get().Finish(Clock(stream.clock));
}

// The bytes belong to the copy from now on, so it checks that they are the same when it runs.
void CopyPinned(Stream& stream, Direction direction, Range host, Range device) {
  const bool uploads = direction == Direction::kUpload;
  const auto pinned = AddressSpace::Get().Find(host, "copy");
  Require(pinned->device == kHost, CUDA_ERROR_INVALID_VALUE, "the host's address is on a GPU");
  Require((*pinned->reach >> stream.device & 1) != 0, CUDA_ERROR_INVALID_VALUE,
          "wrong GPU: the memory is not pinned for GPU {}", stream.device);
  std::erase_if(pinned->copies,
                [](const Use& copy) { return Timeline::Get().observed().Includes(copy.moment); });
  const bool shares_bytes = std::ranges::any_of(pinned->copies, [&](const Use& copy) {
    return copy.range.Overlaps(host) && (copy.writes || !uploads);
  });
  std::optional<size_t> fingerprint;
  if (!shares_bytes) {
    const Unlocked unlocked;
    if (!uploads) std::memset(host.data(), kPoison, host.size());
    fingerprint = Fingerprint(host);
  }

  const auto run = [=](Footprint& footprint) {
    Visit& visit = footprint.Open(host, "copy");
    Require(!fingerprint || fingerprint == Fingerprint(host), kUndefined,
            "pinned memory reused early: it changed between the call and the copy");
    if (uploads) {
      visit.Read(host);
      Store(host.data(), device, footprint);
    } else {
      visit.Write(host);
      Fetch(device, host.data(), footprint);
    }
  };
  const Moment moment = stream.Submit(Transfer(direction, run));
  pinned->copies.push_back(
      {host, !uploads, moment, stream.id, std::make_shared<Work>(Transfer(direction, nullptr))});
}

CUresult Copy(CUstream handle, Direction direction, Range host, Range device) {
  const auto stream = Stream::FindUncaptured(handle);
  RequireCurrent(stream->device, "stream");
  if (host.empty()) return CUDA_SUCCESS;
  Required(host.data());
  RequireOnDevice(device, stream->device);
  const bool uploads = direction == Direction::kUpload;
  if (Injects(uploads ? "fail-upload" : "fail-download")) return CUDA_ERROR_INVALID_VALUE;
  const bool pinned = AddressSpace::Get().Manages(host.begin);
  TraceCopy(*stream, uploads ? "upload" : "download", host, pinned);
  (pinned ? CopyPinned : CopyPageable)(*stream, direction, host, device);
  return CUDA_SUCCESS;
}

CUresult CopyOnDevices(CUstream handle, Range to, int to_device, Range from, int from_device) {
  const auto stream = Stream::FindUncaptured(handle);
  RequireCurrent(stream->device, "stream");
  if (to.empty()) return CUDA_SUCCESS;
  RequireOnDevice(to, to_device);
  RequireOnDevice(from, from_device);
  Require(!to.Overlaps(from), kUndefined, "the source and the destination overlap");
  if (Injects("fail-peer-copy")) return CUDA_ERROR_INVALID_VALUE;
  TraceCopy(*stream, to_device == from_device ? "within" : "peer", to, /*pinned=*/false);
  stream->Submit({"a copy of device memory", "hold-peer-copies", [=](Footprint& footprint) {
                    Visit& source = footprint.Open(from, "read", from_device);
                    Visit& target = footprint.Open(to, "write", to_device);
                    source.Carry(from);
                    target.Write(to);
                    std::memcpy(to.data(), from.data(), to.size());
                    std::memcpy(target.written(to.begin), source.written(from.begin), to.size());
                  }});
  return CUDA_SUCCESS;
}

bool IsOnHost(Range range) {
  const AddressSpace& space = AddressSpace::Get();
  return !space.Manages(range.begin) || space.Find(range, "copy")->device == kHost;
}

}  // namespace

extern "C" {

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    return Copy(stream, Direction::kUpload, Range::Of(from, bytes), Range::Of(to, bytes));
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    return Copy(stream, Direction::kDownload, Range::Of(to, bytes), Range::Of(from, bytes));
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to_address, CUdeviceptr from_address, size_t bytes,
                       CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    const Range to = Range::Of(to_address, bytes);
    const Range from = Range::Of(from_address, bytes);
    if (bytes == 0 || IsOnHost(from)) return Copy(stream, Direction::kUpload, from, to);
    if (IsOnHost(to)) return Copy(stream, Direction::kDownload, to, from);
    return CopyOnDevices(stream, to, CurrentDevice(), from, CurrentDevice());
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream handle) {
  return Do(__func__, Needs::kContext, [&] {
    const auto stream = Stream::FindUncaptured(handle);
    const Range to = Range::Of(address, bytes);
    RequireCurrent(stream->device, "stream");
    RequireOnDevice(to, stream->device);
    stream->Submit({"a fill of device memory", "hold-kernels", [=](Footprint& footprint) {
                      footprint.Open(to, "write").Write(to);
                      std::memset(to.data(), value, to.size());
                    }});
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    return CopyOnDevices(stream, Range::Of(to, bytes), DeviceOf(to_context), Range::Of(from, bytes),
                         DeviceOf(from_context));
  });
}

}  // extern "C"
}  // namespace fake_cuda
