// The streaming calls. Each reactor deletes itself when its call is over.
//
// They take their messages as raw bytes. That saves a copy of every chunk, and tells a message that
// does not parse from the end of the stream.
#pragma once

#include <fmt/format.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/rpc/backend.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

using BatchReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// What ends a resumable call that is not the latest.
inline absl::Status TakenOver(uint64_t attempt) {
  return absl::AbortedError(fmt::format("attempt {} has taken over", attempt));
}

BatchReactor* StartBatchStream(const Backend& backend, const grpc::CallbackServerContext& context);
grpc::ServerReadReactor<grpc::ByteBuffer>* StartUpload(const Backend& backend,
                                                       grpc::CallbackServerContext& context,
                                                       grpc::ByteBuffer& response);
grpc::ServerWriteReactor<grpc::ByteBuffer>* StartDownload(const Backend& backend,
                                                          grpc::CallbackServerContext& context,
                                                          const grpc::ByteBuffer& request);

}  // namespace tensord::rpc
