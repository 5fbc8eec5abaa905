#include "client/cpp/core.h"
#include "tensord/session.h"
#include "tensord/v1/profile.pb.h"

namespace tensord {
namespace {

client::Deadline AwaitAllWork(client::Core& core, const WaitOptions& options) {
  const client::Deadline deadline = core.link().DeadlineFor(options.timeout);
  core.recorder().Await(core.recorder().FlushAll(), deadline, options.on_loop);
  return deadline;
}

void SetProfiling(client::Link& link, bool on, client::Deadline deadline) {
  v1::SetProfilingRequest request;
  request.set_session(link.id());
  request.set_on(on);
  link.Call<v1::SetProfilingResponse>("ProfileService/SetProfiling", request, deadline);
}

}  // namespace

void Session::StartProfile(const WaitOptions& options) {
  SetProfiling(core().link(), true, AwaitAllWork(core(), options));
}

std::string Session::StopProfile(const WaitOptions& options) {
  const client::Deadline deadline = AwaitAllWork(core(), options);
  client::Link& link = core().link();
  v1::ReadProfileRequest request;
  request.set_session(link.id());
  std::string text;
  for (bool has_more = true; has_more; request.set_page(request.page() + 1)) {
    const auto page =
        link.Call<v1::ReadProfileResponse>("ProfileService/ReadProfile", request, deadline);
    text += page.text();
    has_more = page.has_more();
  }
  SetProfiling(link, false, deadline);
  return text;
}

}  // namespace tensord
