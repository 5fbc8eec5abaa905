#pragma once

namespace tensord::rpc {

// Sends gRPC's messages to our log, so that every line has one format.
void AdoptGrpcLog();

}  // namespace tensord::rpc
