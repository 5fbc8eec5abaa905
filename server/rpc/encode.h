// From the runtime to the wire.
#pragma once

#include <grpcpp/support/status.h>

#include "server/runtime/batch.h"
#include "tensord/v1/batch.pb.h"

namespace tensord::rpc {

grpc::Status ToGrpc(const absl::Status& status);
v1::Dtype Encode(ir::DType dtype);
void Encode(const ir::TensorType& type, v1::TensorType& out);
void Encode(const ops::Program::Batching& batching, v1::Batching& out);
void Encode(const runtime::LoopProgress& progress, v1::Progress& out);
void Encode(const runtime::Cause& cause, v1::Error& out);
// Fits in what a stock client accepts, however many ops failed.
void Encode(runtime::BatchResult result, bool as_values, v1::BatchResult& out);

}  // namespace tensord::rpc
