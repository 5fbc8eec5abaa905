#include <utility>

#include "server/rpc/service.h"
#include "server/rpc/unary.h"
#include "server/runtime/limits.h"
#include "tensord/v1/names.grpc.pb.h"

namespace tensord::rpc {
namespace {

constexpr size_t kNamePageBytes = 1 << 20;

void Describe(const names::Version& version, v1::NameInfo& out) {
  out.set_owner(version.owner);
  out.set_name(version.label.name);
  out.set_version(version.label.version);
  out.set_published_unix_ms(version.label.published_unix_ms);
  out.set_shared(version.label.shared);
  out.set_persistent(version.file_bytes > 0);
  out.set_pinned(version.label.pinned);
  if (!version.bundle.ok()) return Encode({version.bundle.status()}, *out.mutable_error());

  const runtime::Bundle& bundle = **version.bundle;
  out.set_device(bundle.device);
  for (const runtime::Tensor& one : bundle.tensors) out.set_bytes(out.bytes() + one.type.bytes());
  if (bundle.program == nullptr) return Encode(bundle.tensors[0].type, *out.mutable_tensor());
  v1::ProgramSignature& signature = *out.mutable_program();
  for (const ir::TensorType& type : version.parameters) Encode(type, *signature.add_parameters());
  for (const ir::TensorType& type : version.results) Encode(type, *signature.add_results());
  signature.set_bound(bundle.tensors.size());
  signature.set_draws(bundle.program->draws());
  const auto& batching = bundle.program->text().batching;
  if (batching) Encode(*batching, *signature.mutable_batching());
}

// For what is told in the response, since a call's own NOT_FOUND means that the session is lost.
template <typename Response>
void EndWithError(Call<Response>& call, const runtime::Cause& cause) {
  Encode(cause, *call.response.mutable_error());
  call.End(absl::OkStatus());
}

using NameServiceBase =
    WithMethods<v1::NameService::Service, v1::NameService::WithRawCallbackMethod_Publish,
                v1::NameService::WithRawCallbackMethod_Lookup,
                v1::NameService::WithRawCallbackMethod_ListNames,
                v1::NameService::WithRawCallbackMethod_Unpublish>::Service;

class NameService final : public NameServiceBase {
 public:
  explicit NameService(const Backend& backend) : backend_(backend), names_(backend.names) {}

  Reactor* Publish(Context* context, const Bytes* in, Bytes* out) override {
    return ServeOnce<v1::PublishRequest, v1::PublishResponse>(*context, *in, *out);
  }
  Reactor* Lookup(Context* context, const Bytes* in, Bytes* out) override {
    return ServeOnce<v1::LookupRequest, v1::LookupResponse>(*context, *in, *out);
  }
  Reactor* ListNames(Context* context, const Bytes* in, Bytes* out) override {
    return ServeUnary<v1::ListNamesRequest, v1::ListNamesResponse>(
        backend_.gate, *context, *in, *out,
        [this](const auto& request, auto& call) { this->List(request, call); });
  }
  Reactor* Unpublish(Context* context, const Bytes* in, Bytes* out) override {
    return ServeOnce<v1::UnpublishRequest, v1::UnpublishResponse>(*context, *in, *out);
  }

 private:
  template <typename Request, typename Response>
  Reactor* ServeOnce(Context& context, const Bytes& in, Bytes& out) {
    return ServeUnary<Request, Response>(
        backend_.gate, context, in, out, [this](const Request& request, Call<Response>& call) {
          runtime::Session* session = call.Join(backend_.runtime, request.session());
          if (session != nullptr) AnswerOnce(request, *session, call);
        });
  }

  template <typename Request, typename Response>
  void AnswerOnce(const Request& request, runtime::Session& session, Call<Response>& call) {
    if (request.id() == 0) return Answer(request, session, call);
    const auto [receipt, is_first] = session.Annex<Receipts>()->Claim(request.id());
    if (is_first) {
      call.receipt = receipt;
      return Answer(request, session, call);
    }
    if (receipt->ended.passed() && receipt->ended.status().ok())
      return call.EndAsBefore(receipt->answer);
    call.End(absl::UnavailableError("an earlier call with this id is still under way; try again"));
  }

  void Answer(const v1::PublishRequest& request, runtime::Session& session,
              Call<v1::PublishResponse>& call) {
    absl::Status status = names::CheckName(request.name());
    status.Update(
        runtime::CheckLimit(request.bound_size(), runtime::kMaxOperandsPerOp, "bound tensors"));
    if (!status.ok()) return call.End(status);
    names::Submission submission = {.name = request.name(),
                                    .program = session.ProgramOf(request.handle()),
                                    .persist = request.persist(),
                                    .shared = request.shared(),
                                    .pin = request.pin(),
                                    .cancelled = call.cancelled};
    runtime::Batch batch = {.stream = std::nullopt};
    if (submission.program != nullptr) {
      for (const uint64_t handle : request.bound()) {
        batch.outputs.push_back({handle, runtime::Batch::Want::kTensor});
      }
    } else if (request.bound().empty()) {
      batch.outputs.push_back({request.handle(), runtime::Batch::Want::kTensor});
    } else {
      return call.End(absl::InvalidArgumentError(fmt::format(
          "handle {} names no program, so nothing can be bound to it", request.handle())));
    }
    session.Execute(std::move(batch),
                    [this, &call, submission = std::move(submission)](auto result) mutable {
                      Submit(std::move(submission), std::move(result), call);
                    },
                    {call.cancelled});
  }

  void Submit(names::Submission submission, absl::StatusOr<runtime::BatchResult> result,
              Call<v1::PublishResponse>& call) {
    if (!result.ok()) return call.End(result.status());
    for (runtime::BatchResult::Output& output : result->outputs) {
      auto* tensor = std::get_if<runtime::Tensor>(&output.value);
      if (tensor == nullptr) return EndWithError(call, *std::get<runtime::CausePtr>(output.value));
      submission.tensors.push_back(std::move(*tensor));
    }
    names_.Publish(call.ticket->tenant, std::move(submission),
                   [&call](absl::StatusOr<names::VersionPtr> version) {
                     const absl::Status status = version.status();
                     if (absl::IsNotFound(status)) return EndWithError(call, {status});
                     if (status.ok())
                       Describe(*std::exchange(*version, nullptr), *call.response.mutable_info());
                     call.End(status);
                   });
  }

  void Answer(const v1::LookupRequest& request, runtime::Session& session,
              Call<v1::LookupResponse>& call) {
    if (request.session().empty()) return call.End(runtime::SessionLost());
    const v1::NameLookup& lookup = request.lookup();
    runtime::Batch batch = {.stream = std::nullopt};
    if (const auto version = names_.Find(call.ticket->tenant, lookup.owner(), lookup.name());
        version.ok()) {
      Describe(**version, *call.response.mutable_info());
      batch.lookups.push_back({lookup.handle(), (*version)->bundle});
    } else {
      return EndWithError(call, {version.status()});
    }
    session.Execute(std::move(batch), [&call](const auto& result) { call.End(result.status()); });
  }

  void List(const v1::ListNamesRequest& request, Call<v1::ListNamesResponse>& call) {
    size_t bytes = 0;
    const auto add = [&](const names::Version& version) {
      if (bytes >= kNamePageBytes) return false;
      v1::NameInfo& info = *call.response.add_names();
      Describe(version, info);
      bytes += info.ByteSizeLong();
      return true;
    };
    call.response.set_has_more(
        !names_.List(call.ticket->tenant, request.after_owner(), request.after_name(), add));
    call.EndIfThereIsRoom();
  }

  void Answer(const v1::UnpublishRequest& request, runtime::Session& /*session*/,
              Call<v1::UnpublishResponse>& call) {
    if (absl::Status name = names::CheckName(request.name()); !name.ok()) return call.End(name);
    names_.Delete(call.ticket->tenant, request.name(), [&call](const absl::Status& status) {
      absl::IsNotFound(status) ? EndWithError(call, {status}) : call.End(status);
    });
  }

  const Backend& backend_;
  names::Registry& names_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateNameService(const Backend& backend) {
  return std::make_unique<NameService>(backend);
}

}  // namespace tensord::rpc
