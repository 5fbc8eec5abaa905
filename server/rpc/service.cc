// The unary calls, and the way in to the streaming ones.
#include "server/rpc/service.h"

#include <algorithm>
#include <utility>

#include "server/rpc/catalog.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/streams.h"
#include "server/runtime/inspect.h"
#include "server/runtime/limits.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord::rpc {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

// Keeps a unary call's ticket, and its session's lease, until it is over.
class Call final : public Reactor {
 public:
  void End(const absl::Status& status) { Finish(ToGrpc(status)); }
  runtime::Done<absl::Status> Ender() {
    return [this](const absl::Status& status) { End(status); };
  }

  Gate::Ticket ticket;
  std::shared_ptr<runtime::Session> session;
  const runtime::CancelFlag cancelled = std::make_shared<std::atomic<bool>>(false);

 private:
  void OnCancel() override { *cancelled = true; }
  void OnDone() override { delete this; }
};

using Generated = v1::TensorService;
using ServiceBase = Generated::WithCallbackMethod_OpenSession<
    Generated::WithCallbackMethod_CloseSession<Generated::WithCallbackMethod_KeepAlive<
        Generated::WithCallbackMethod_Execute<Generated::WithRawCallbackMethod_ExecuteStream<
            Generated::WithRawCallbackMethod_Upload<Generated::WithRawCallbackMethod_Download<
                Generated::WithCallbackMethod_Infer<Generated::WithCallbackMethod_Explain<
                    Generated::WithCallbackMethod_ListOps<Generated::WithCallbackMethod_GetInfo<
                        Generated::WithCallbackMethod_GetStats<Generated::Service>>>>>>>>>>>>;

class TensorService final : public ServiceBase {
 public:
  explicit TensorService(const Backend& backend) : backend_(backend), runtime_(backend.runtime) {}

  Reactor* OpenSession(Context* context, const v1::OpenSessionRequest* request,
                       v1::OpenSessionResponse* response) override {
    return Serve(*context, [&](Call& call) {
      const auto opened = runtime_.Open(std::chrono::milliseconds(request->lease_ms()));
      if (opened.ok()) {
        response->set_session(opened->id);
        response->set_lease_ms(opened->lease.count());
        response->set_device(runtime_.device().name);
        DescribeLimits(*response->mutable_limits());
      }
      call.End(opened.status());
    });
  }

  Reactor* CloseSession(Context* context, const v1::CloseSessionRequest* request,
                        v1::CloseSessionResponse* /*response*/) override {
    return Serve(*context, [&](Call& call) { runtime_.Close(request->session(), call.Ender()); });
  }

  Reactor* KeepAlive(Context* context, const v1::KeepAliveRequest* request,
                     v1::KeepAliveResponse* /*response*/) override {
    return Serve(*context,
                 [&](Call& call) { call.End(runtime_.Hold(request->session()).status()); });
  }

  Reactor* Execute(Context* context, const v1::ExecuteRequest* request,
                   v1::ExecuteResponse* response) override {
    return ServeInSession(*context, request->session(), [&](Call& call) {
      backend_.Execute(*call.session, request->batch(), *response->mutable_result(), call.Ender(),
                       call.cancelled);
    });
  }

  BatchReactor* ExecuteStream(Context* context) override {
    return StartBatchStream(backend_, *context);
  }

  grpc::ServerReadReactor<grpc::ByteBuffer>* Upload(Context* context,
                                                    grpc::ByteBuffer* response) override {
    return StartUpload(backend_, *context, *response);
  }

  grpc::ServerWriteReactor<grpc::ByteBuffer>* Download(Context* context,
                                                       const grpc::ByteBuffer* request) override {
    return StartDownload(backend_, *context, *request);
  }

  Reactor* Infer(Context* context, const v1::InferRequest* request,
                 v1::InferResponse* response) override {
    return Serve(*context, [&](Call& call) {
      const absl::Status status = InferInto(*request, *response);
      if (!status.ok()) Encode({status}, *response->mutable_error());
      call.End(absl::OkStatus());
    });
  }

  Reactor* Explain(Context* context, const v1::ExplainRequest* request,
                   v1::ExplainResponse* response) override {
    return ServeInSession(*context, request->session(), [&](Call& call) {
      auto batch = backend_.Decode(request->batch(), Elements::kIgnored);
      if (!batch.ok()) return call.End(batch.status());
      call.session->Explain(*std::move(batch), [&call, response](auto explanation) {
        if (explanation.ok()) {
          response->set_text(std::move(explanation->text));
          response->set_graphviz(std::move(explanation->graphviz));
        }
        call.End(explanation.status());
      });
    });
  }

  Reactor* ListOps(Context* context, const v1::ListOpsRequest* /*request*/,
                   v1::ListOpsResponse* response) override {
    return Serve(*context, [&](Call& call) {
      *response = Catalog();
      call.End(absl::OkStatus());
    });
  }

  Reactor* GetInfo(Context* context, const v1::GetInfoRequest* /*request*/,
                   v1::GetInfoResponse* response) override {
    return Serve(*context, [&](Call& call) {
      response->set_version(TENSORD_VERSION);
      response->set_default_lease_ms(runtime_.options().default_lease.count());
      DescribeLimits(*response->mutable_limits());
      v1::DeviceInfo& device = *response->add_devices();
      device.set_name(runtime_.device().name);
      device.set_description(runtime_.device().description);
      device.set_memory_limit_bytes(runtime_.options().memory_limit_bytes);
      call.End(absl::OkStatus());
    });
  }

  Reactor* GetStats(Context* context, const v1::GetStatsRequest* request,
                    v1::GetStatsResponse* response) override {
    return ServeInSession(*context, request->session(), [&](Call& call) {
      const runtime::Stats stats =
          request->session().empty() ? runtime_.stats() : call.session->account().stats();
      for (const auto& [name, value] : stats) (*response->mutable_counters())[name] = value;
      call.End(absl::OkStatus());
    });
  }

 private:
  // Every unary call starts here. The handler must see to it that the call ends.
  template <typename Handler>
  Reactor* Serve(const Context& context, Handler handle) {
    auto* call = new Call;
    if (auto ticket = backend_.gate.Admit(context); ticket.ok()) {
      call->ticket = *std::move(ticket);
      handle(*call);
    } else {
      call->End(ticket.status());
    }
    return call;
  }

  // With no id, the call gets a session of its own.
  template <typename Handler>
  Reactor* ServeInSession(const Context& context, const std::string& id, Handler handle) {
    return Serve(context, [&](Call& call) {
      auto session = id.empty() ? runtime_.OpenAnonymous() : runtime_.Hold(id);
      if (!session.ok()) return call.End(session.status());
      call.session = *std::move(session);
      handle(call);
    });
  }

  static absl::Status InferInto(const v1::InferRequest& request, v1::InferResponse& response) {
    absl::flat_hash_map<runtime::Handle, ir::TensorType> types;
    for (const auto& [handle, message] : request.types()) {
      auto type = Decode(message);
      if (!type.ok()) return type.status();
      types.emplace(handle, *std::move(type));
    }
    const auto results = runtime::InferTypes(Decode(request.op()), types);
    if (!results.ok()) return results.status();
    for (const ir::TensorType& type : *results) Encode(type, *response.add_results());
    return absl::OkStatus();
  }

  void DescribeLimits(v1::Limits& limits) const {
    limits.set_max_rank(ir::kMaxRank);
    limits.set_max_ops_per_batch(runtime::kMaxOpsPerBatch);
    limits.set_max_operands_per_op(runtime::kMaxOperandsPerOp);
    limits.set_max_outputs_per_batch(runtime::kMaxOutputsPerBatch);
    limits.set_max_handles_per_session(runtime::kMaxHandlesPerSession);
    limits.set_max_sessions(runtime_.options().max_sessions);
    limits.set_max_message_bytes(kMaxMessageBytes);
    limits.set_max_fetch_bytes(runtime::kMaxFetchBytes);
    limits.set_max_lease_ms(runtime::kMaxLease.count());
  }

  const Backend& backend_;
  runtime::Runtime& runtime_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateTensorService(const Backend& backend) {
  return std::make_unique<TensorService>(backend);
}

}  // namespace tensord::rpc
