#include <fmt/format.h>

#include <memory>
#include <mutex>
#include <optional>

#include "server/rpc/service.h"
#include "server/rpc/trace_events.h"
#include "server/rpc/unary.h"
#include "tensord/v1/profile.grpc.pb.h"

namespace tensord::rpc {
namespace {

// A session's.
struct Recording {
  std::mutex mutex;
  std::shared_ptr<runtime::Profile> profile;
  // Once that has stopped.
  std::optional<TraceEvents> events;
};

using ProfileServiceBase =
    WithMethods<v1::ProfileService::Service, v1::ProfileService::WithRawCallbackMethod_SetProfiling,
                v1::ProfileService::WithRawCallbackMethod_ReadProfile>::Service;

class ProfileService final : public ProfileServiceBase {
 public:
  explicit ProfileService(const Backend& backend) : backend_(backend) {}

  Reactor* SetProfiling(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::SetProfilingRequest, v1::SetProfilingResponse>(*context, *in, *out);
  }
  Reactor* ReadProfile(Context* context, const Bytes* in, Bytes* out) override {
    return Serve<v1::ReadProfileRequest, v1::ReadProfileResponse>(*context, *in, *out);
  }

 private:
  template <typename Request, typename Response>
  Reactor* Serve(const Context& context, const Bytes& in, Bytes& out) {
    return ServeUnary<Request, Response>(
        backend_.gate, context, in, out, [this](const Request& request, Call<Response>& call) {
          if (request.session().empty()) return call.End(runtime::SessionLost());
          runtime::Session* session = call.Join(backend_.runtime, request.session());
          if (session == nullptr) return;
          const auto recording = session->Annex<Recording>();
          std::unique_lock lock(recording->mutex);
          const absl::Status status = Answer(request, *session, *recording, call.response);
          lock.unlock();
          status.ok() ? call.EndIfThereIsRoom() : call.End(status);
        });
  }

  static absl::Status Answer(const v1::SetProfilingRequest& request, runtime::Session& session,
                             Recording& recording, v1::SetProfilingResponse& /*response*/) {
    recording.events.reset();
    recording.profile =
        request.on() ? std::make_shared<runtime::Profile>(session.owner()) : nullptr;
    session.account().set_profile(recording.profile);
    return absl::OkStatus();
  }

  static absl::Status Answer(const v1::ReadProfileRequest& request, runtime::Session& session,
                             Recording& recording, v1::ReadProfileResponse& response) {
    if (recording.profile == nullptr) {
      return absl::FailedPreconditionError("the session is not being profiled");
    }
    if (!recording.events) {
      session.account().set_profile(nullptr);
      recording.profile->Stop();
      recording.events.emplace(*recording.profile);
    }
    const size_t pages = recording.events->page_count();
    if (request.page() >= pages) {
      return absl::OutOfRangeError(fmt::format("the profile has pages 0 to {}", pages - 1));
    }
    response.set_text(recording.events->Page(request.page()));
    response.set_has_more(request.page() + 1 < pages);
    return absl::OkStatus();
  }

  const Backend& backend_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateProfileService(const Backend& backend) {
  return std::make_unique<ProfileService>(backend);
}

}  // namespace tensord::rpc
