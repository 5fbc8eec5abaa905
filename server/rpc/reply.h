// Replies count against a tenant's quota until its client has taken them.
#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>

#include "server/runtime/account.h"

namespace tensord::rpc {

// The bytes are charged, whatever the quota, for as long as gRPC or anyone else holds them.
grpc::ByteBuffer SerializeReply(const google::protobuf::MessageLite& message,
                                std::shared_ptr<runtime::Account> account);

}  // namespace tensord::rpc
