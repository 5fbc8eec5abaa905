// The Upload and Download calls, which go on where a cut left them. Each byte is copied once
// between gRPC's buffers and the caller's.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "client/cpp/link.h"
#include "client/cpp/raw_call.h"
#include "tensord/types.h"

namespace tensord::client {

// An upload in two halves, which may run on different threads. If either throws, the daemon may be
// waiting for the rest until it is told to cancel.
class Uploader {
 public:
  Uploader(Link& link, v1::UploadHeader header);

  // Optional. Returns once the handle is live; `Send` then waits out any outage, since batches may
  // be waiting for it.
  void Reserve(Deadline deadline);
  // Call it once.
  void Send(std::span<const std::byte> from, Deadline deadline, const Progress& progress);

 private:
  // Starts the next attempt, and learns where it must begin.
  void Open(Deadline deadline);
  // As Link::Repeat, but after a reset it asks what the daemon has against the upload.
  void Repeat(const std::function<void()>& attempt, Patience& patience, Deadline deadline);
  // Asks with the header alone.
  bool HasEnded(Deadline deadline);

  Link& link_;
  v1::UploadHeader header_;
  std::optional<RawCall> call_;
  bool open_ = false;
  // By the daemon, when it last said.
  size_t received_ = 0;
  std::optional<std::string> ring_offer_;
};

void Download(Link& link, v1::DownloadRequest request, std::span<std::byte> to, Deadline deadline,
              const Progress& progress);
// Throws what that would for a value that failed, and otherwise hangs up before the elements.
TensorType DownloadType(Link& link, const v1::DownloadRequest& request, Deadline deadline);

}  // namespace tensord::client
