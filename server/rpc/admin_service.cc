#include <spdlog/spdlog.h>

#include "server/rpc/service.h"
#include "server/rpc/statistics.h"
#include "server/rpc/unary.h"
#include "tensord/v1/admin.grpc.pb.h"

namespace tensord::rpc {
namespace {

using AdminServiceBase =
    WithMethods<v1::AdminService::Service, v1::AdminService::WithRawCallbackMethod_GetActivity,
                v1::AdminService::WithRawCallbackMethod_KillSession>::Service;

class AdminService final : public AdminServiceBase {
 public:
  explicit AdminService(const Backend& backend) : backend_(backend) {}

  Reactor* GetActivity(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::GetActivityRequest, v1::GetActivityResponse>(*context, *in, *out);
  }
  Reactor* KillSession(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::KillSessionRequest, v1::KillSessionResponse>(*context, *in, *out);
  }

 private:
  template <typename Request, typename Response>
  Reactor* Serve(const Context& context, const Bytes& in, Bytes& out) {
    return ServeUnary<Request, Response>(
        backend_.gate, context, in, out, [this](const Request& request, Call<Response>& call) {
          if (call.ticket->is_admin) return this->Answer(request, call);
          call.End(absl::PermissionDeniedError("this call needs an admin token"));
        });
  }

  void Answer(const v1::GetActivityRequest& /*request*/,
              Call<v1::GetActivityResponse>& call) const {
    call.response = Activity(backend_.runtime);
    call.End(absl::OkStatus());
  }

  void Answer(const v1::KillSessionRequest& request, Call<v1::KillSessionResponse>& call) const {
    backend_.runtime.Kill(request.number(), [&call, number = request.number()](bool found) {
      if (found) spdlog::info("an admin killed session {}", number);
      call.response.set_found(found);
      call.End(absl::OkStatus());
    });
  }

  const Backend& backend_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateAdminService(const Backend& backend) {
  return std::make_unique<AdminService>(backend);
}

}  // namespace tensord::rpc
