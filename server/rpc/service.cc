// The unary calls, and the way in to the streaming ones.
#include "server/rpc/service.h"

#include <utility>

#include "server/rpc/catalog.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/intake.h"
#include "server/rpc/statistics.h"
#include "server/rpc/streams.h"
#include "server/rpc/unary.h"
#include "server/runtime/infer.h"
#include "server/runtime/limits.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord::rpc {
namespace {

using ServiceBase =
    WithMethods<v1::TensorService::Service, v1::TensorService::WithRawCallbackMethod_OpenSession,
                v1::TensorService::WithRawCallbackMethod_CloseSession,
                v1::TensorService::WithRawCallbackMethod_KeepAlive,
                v1::TensorService::WithRawCallbackMethod_Execute,
                v1::TensorService::WithRawCallbackMethod_ExecuteStream,
                v1::TensorService::WithRawCallbackMethod_CancelLoops,
                v1::TensorService::WithRawCallbackMethod_Upload,
                v1::TensorService::WithRawCallbackMethod_CancelUpload,
                v1::TensorService::WithRawCallbackMethod_Download,
                v1::TensorService::WithRawCallbackMethod_Infer,
                v1::TensorService::WithRawCallbackMethod_Explain,
                v1::TensorService::WithRawCallbackMethod_ListOps,
                v1::TensorService::WithRawCallbackMethod_GetInfo,
                v1::TensorService::WithRawCallbackMethod_GetStats>::Service;

class TensorService final : public ServiceBase {
 public:
  explicit TensorService(const Backend& backend) : backend_(backend), runtime_(backend.runtime) {}

  Reactor* OpenSession(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::OpenSessionRequest, v1::OpenSessionResponse>(*context, *in, *out);
  }
  Reactor* CloseSession(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::CloseSessionRequest, v1::CloseSessionResponse>(*context, *in, *out);
  }
  Reactor* KeepAlive(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::KeepAliveRequest, v1::KeepAliveResponse>(*context, *in, *out);
  }
  Reactor* Execute(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::ExecuteRequest, v1::ExecuteResponse>(*context, *in, *out);
  }
  Reactor* CancelLoops(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::CancelLoopsRequest, v1::CancelLoopsResponse>(*context, *in, *out);
  }
  Reactor* CancelUpload(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::CancelUploadRequest, v1::CancelUploadResponse>(*context, *in, *out);
  }
  Reactor* Infer(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::InferRequest, v1::InferResponse>(*context, *in, *out);
  }
  Reactor* Explain(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::ExplainRequest, v1::ExplainResponse>(*context, *in, *out);
  }
  Reactor* ListOps(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::ListOpsRequest, v1::ListOpsResponse>(*context, *in, *out);
  }
  Reactor* GetInfo(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::GetInfoRequest, v1::GetInfoResponse>(*context, *in, *out);
  }
  Reactor* GetStats(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::GetStatsRequest, v1::GetStatsResponse>(*context, *in, *out);
  }

  BatchReactor* ExecuteStream(Context* context) override {
    return StartBatchStream(backend_, *context);
  }
  grpc::ServerReadReactor<Bytes>* Upload(Context* context, Bytes* out) override {
    return StartUpload(backend_, *context, *out);
  }
  grpc::ServerWriteReactor<Bytes>* Download(Context* context, const Bytes* in) override {
    return StartDownload(backend_, *context, *in);
  }

 private:
  template <typename Request, typename Response>
  Reactor* Serve(const Context& context, const Bytes& in, Bytes& out) {
    return ServeUnary<Request, Response>(
        backend_.gate, context, in, out,
        [this](const Request& request, Call<Response>& call) { this->Answer(request, call); });
  }

  void Answer(const v1::OpenSessionRequest& request, Call<v1::OpenSessionResponse>& call) {
    const auto opened =
        runtime_.Open(call.ticket->tenant, std::chrono::milliseconds(request.lease_ms()),
                      request.device(), request.tf32());
    if (opened.ok()) {
      call.response.set_session(opened->id);
      call.response.set_lease_ms(opened->lease.count());
      call.response.set_device(opened->device);
      call.response.set_auto_gpu(opened->auto_gpu);
      DescribeDevices(*call.ticket, call.response);
      DescribeLimits(*call.response.mutable_limits());
    }
    call.End(opened.status());
  }

  void Answer(const v1::CloseSessionRequest& request, Call<v1::CloseSessionResponse>& call) {
    runtime_.Close(call.ticket->tenant, request.session(), call.Ender());
  }

  void Answer(const v1::KeepAliveRequest& request, Call<v1::KeepAliveResponse>& call) {
    call.End(runtime_.Hold(call.ticket->tenant, request.session()).status());
  }

  void Answer(const v1::ExecuteRequest& request, Call<v1::ExecuteResponse>& call) {
    runtime::Session* session = call.Join(runtime_, request.session());
    if (session == nullptr) return;
    backend_.Execute(*session, request.batch(), *call.response.mutable_result(), call.Ender(),
                     {call.cancelled});
  }

  void Answer(const v1::CancelLoopsRequest& request, Call<v1::CancelLoopsResponse>& call) {
    const auto held = runtime_.Hold(call.ticket->tenant, request.session());
    call.End(held.ok() ? held->session->CancelLoops(request.stream(), request.sequence())
                       : held.status());
  }

  void Answer(const v1::CancelUploadRequest& request, Call<v1::CancelUploadResponse>& call) {
    const auto held = runtime_.Hold(call.ticket->tenant, request.session());
    if (held.ok()) held->session->Annex<Intakes>()->Cancel(held->session, request.id());
    call.End(held.status());
  }

  static void Answer(const v1::InferRequest& request, Call<v1::InferResponse>& call) {
    const absl::Status status = InferInto(request, call.response);
    if (!status.ok()) Encode({status}, *call.response.mutable_error());
    call.End(absl::OkStatus());
  }

  void Answer(const v1::ExplainRequest& request, Call<v1::ExplainResponse>& call) {
    runtime::Session* session = call.Join(runtime_, request.session());
    if (session == nullptr) return;
    auto batch = backend_.Decode(request.batch(), Elements::kIgnored, session->tenant());
    if (!batch.ok()) return call.End(batch.status());
    session->Explain(
        *std::move(batch),
        [&call](auto explanation) {
          if (!explanation.ok()) return call.End(explanation.status());
          call.response.set_text(std::move(explanation->text));
          call.response.set_graphviz(std::move(explanation->graphviz));
          call.EndIfThereIsRoom();
        },
        call.cancelled);
  }

  static void Answer(const v1::ListOpsRequest& /*request*/, Call<v1::ListOpsResponse>& call) {
    call.response = Catalog();
    call.EndIfThereIsRoom();
  }

  void Answer(const v1::GetInfoRequest& /*request*/, Call<v1::GetInfoResponse>& call) const {
    call.response.set_version(TENSORD_VERSION);
    call.response.set_default_lease_ms(runtime_.options().default_lease.count());
    call.response.set_auto_is_default(runtime_.machine().auto_is_default());
    DescribeLimits(*call.response.mutable_limits());
    DescribeDevices(*call.ticket, call.response);
    for (const auto& [name, reason] : runtime_.machine().passed_over()) {
      v1::PassedOver& passed = *call.response.add_passed_over();
      passed.set_name(name);
      passed.set_reason(reason);
    }
    call.End(absl::OkStatus());
  }

  void Answer(const v1::GetStatsRequest& request, Call<v1::GetStatsResponse>& call) {
    if (request.session().empty() && request.reset()) {
      return call.End(
          absl::InvalidArgumentError("the daemon's totals cannot be reset; name a session"));
    }
    runtime::Session* session = call.Join(runtime_, request.session());
    if (session == nullptr) return;
    if (!request.session().empty()) {
      call.response = SessionStatistics(runtime_.machine(), *session, request.reset());
    } else if (call.ticket->is_admin) {
      call.response = TotalStatistics(runtime_);
    } else {
      call.response = TenantStatistics(runtime_, call.ticket->tenant);
    }
    call.End(absl::OkStatus());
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

  template <typename Response>
  void DescribeDevices(const Caller& caller, Response& response) const {
    for (const runtime::Engine& engine : runtime_.machine().engines()) {
      v1::DeviceInfo& device = *response.add_devices();
      device.set_name(engine.info().name);
      device.set_description(engine.info().description);
      device.set_memory_limit_bytes(engine.pool().limit_bytes());
      if (caller.is_admin) device.set_memory_used_bytes(engine.pool().used_bytes());
      device.set_is_default(engine.is_default());
    }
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
    limits.set_max_streams(runtime::kMaxStreams);
    limits.set_max_program_depth(ops::kMaxProgramDepth);
    limits.set_max_program_bytes_per_session(runtime::kMaxProgramBytesPerSession);
  }

  const Backend& backend_;
  runtime::Runtime& runtime_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateTensorService(const Backend& backend) {
  return std::make_unique<TensorService>(backend);
}

}  // namespace tensord::rpc
