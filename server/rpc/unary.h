// What the services' unary calls share.
#pragma once

#include <grpcpp/support/server_callback.h>

#include <memory>
#include <string>
#include <utility>

#include "server/rpc/encode.h"
#include "server/rpc/gate.h"
#include "server/rpc/raw.h"
#include "server/rpc/receipts.h"
#include "server/rpc/reply.h"
#include "server/runtime/runtime.h"

namespace tensord::rpc {

using Context = grpc::CallbackServerContext;
using Bytes = grpc::ByteBuffer;
using Reactor = grpc::ServerUnaryReactor;

// A unary call that is under way.
template <typename Response>
class Call final : public Reactor {
 public:
  explicit Call(Bytes& response_bytes) : response_bytes_(response_bytes) {}

  void End(const absl::Status& status) {
    if (status.ok()) response_bytes_ = SerializeReply(response, payer());
    Response().Swap(&response);
    if (receipt != nullptr) {
      receipt->answer = response_bytes_;
      receipt->ended.Signal(status);
    }
    Finish(ToGrpc(status));
  }
  // For a large response of a call that has changed nothing.
  void EndIfThereIsRoom() {
    End(payer()->quota()->CheckRoom(runtime::Counter::kUnreadBytes,
                                    static_cast<int64_t>(response.ByteSizeLong())));
  }
  void EndAsBefore(const Bytes& answer) {
    response_bytes_ = answer;
    Finish(grpc::Status::OK);
  }
  runtime::Done<absl::Status> Ender() {
    return [this](const absl::Status& status) { End(status); };
  }

  // Holds the session's lease until the call is over or cancelled. With no id, the call gets a
  // session of its own. Ends the call and returns null if the session is lost.
  runtime::Session* Join(runtime::Runtime& runtime, const std::string& id) {
    auto held = id.empty() ? runtime::Runtime::Held{runtime.OpenAnonymous(ticket->tenant)}
                           : runtime.Hold(ticket->tenant, id);
    if (!held.ok()) {
      End(held.status());
      return nullptr;
    }
    held_ = *std::move(held);
    return held_.session.get();
  }

  Gate::Ticket ticket;
  Response response;
  // Gets the outcome, if it is set.
  std::shared_ptr<Receipts::Receipt> receipt;
  // Passes if the call is cancelled, lost or past its deadline.
  const kernels::Fence cancelled = kernels::Fence::Pending();

 private:
  const std::shared_ptr<runtime::Account>& payer() const {
    return held_.session != nullptr ? held_.session->owner() : ticket->tenant.account();
  }

  void OnCancel() override {
    held_.lease.reset();
    cancelled.Signal();
  }
  void OnDone() override { delete this; }

  Bytes& response_bytes_;
  runtime::Runtime::Held held_;
};

// Every unary call starts here. `answer` takes the request and the call, and must see to it that
// the call ends.
template <typename Request, typename Response>
Reactor* ServeUnary(Gate& gate, const Context& context, const Bytes& in, Bytes& out, auto answer) {
  auto* call = new Call<Response>(out);
  auto ticket = gate.Admit(context);
  if (Request request; !ticket.ok()) {
    call->End(ticket.status());
  } else if (!Consume(in, request)) {
    call->End(absl::InvalidArgumentError("the request does not parse"));
  } else {
    call->ticket = *std::move(ticket);
    answer(request, *call);
  }
  return call;
}

// A generated service whose methods all take raw bytes, so that nothing is parsed for a caller with
// no token.
template <typename Base, template <typename> typename... Methods>
struct WithMethods {
  using Service = Base;
};
template <typename Base, template <typename> typename First, template <typename> typename... Rest>
struct WithMethods<Base, First, Rest...> : WithMethods<First<Base>, Rest...> {};

}  // namespace tensord::rpc
