#include "server/rpc/reply.h"

#include <string>
#include <utility>

#include "server/runtime/quota.h"

namespace tensord::rpc {
namespace {

struct ChargedBytes {
  static constexpr int64_t kOverheadBytes = 512;

  ChargedBytes(std::string text, std::shared_ptr<runtime::Account> account)
      : bytes(std::move(text)),
        charge(std::move(account), runtime::Counter::kUnreadBytes,
               kOverheadBytes + std::ssize(bytes)) {}

  std::string bytes;
  runtime::Charge charge;
};

}  // namespace

grpc::ByteBuffer SerializeReply(const google::protobuf::MessageLite& message,
                                std::shared_ptr<runtime::Account> account) {
  auto* reply = new ChargedBytes(message.SerializeAsString(), std::move(account));
  const grpc::Slice slice(
      reply->bytes.data(), reply->bytes.size(),
      [](void* unread) { delete static_cast<ChargedBytes*>(unread); }, reply);
  return {&slice, 1};
}

}  // namespace tensord::rpc
