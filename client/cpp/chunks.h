// The Upload and Download calls. Each byte is copied once between gRPC's buffers and the caller's.
#pragma once

#include <span>

#include "client/cpp/raw_call.h"
#include "tensord/types.h"

namespace tensord::client {

// An upload in two halves, which may run on different threads.
class Uploader {
 public:
  // With `reserve`, returns once the handle is live, and the deadline is for that wait alone.
  Uploader(const Connection& connection, Fate& fate, const v1::UploadHeader& header,
           Deadline deadline);

  // Call it once, with at least one byte.
  void Send(std::span<const std::byte> from, const Progress& progress);

 private:
  RawCall call_;
  bool open_;
};

void Download(const Connection& connection, Fate& fate, const v1::DownloadRequest& request,
              std::span<std::byte> to, Deadline deadline, const Progress& progress);
// Throws what that would for a value that failed, and otherwise hangs up before the elements.
TensorType DownloadType(const Connection& connection, Fate& fate,
                        const v1::DownloadRequest& request, Deadline deadline);

}  // namespace tensord::client
