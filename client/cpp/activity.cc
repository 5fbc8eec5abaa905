#include <fmt/format.h>

#include "client/cpp/connection.h"
#include "tensord/daemon.h"
#include "tensord/v1/admin.pb.h"

namespace tensord {
namespace {

Footprint FootprintOf(const v1::Load& load) {
  return {load.memory_bytes(), load.handles(), load.queued_batches(), load.batches(),
          std::chrono::duration<double>(load.busy_seconds())};
}

}  // namespace

Activity Daemon::GetActivity() const {
  using std::chrono::milliseconds;
  const auto response = connection_->Call<v1::GetActivityResponse>(
      "AdminService/GetActivity", v1::GetActivityRequest(), client::After(timeout_));
  Activity activity;
  for (const v1::TenantActivity& tenant : response.tenants()) {
    const auto quota =
        tenant.quota_bytes() > 0 ? std::optional(tenant.quota_bytes()) : std::nullopt;
    activity.tenants.push_back(
        {tenant.name(), tenant.weight(), quota, tenant.sessions(), FootprintOf(tenant.load())});
  }
  for (const v1::SessionActivity& session : response.sessions()) {
    activity.sessions.push_back({session.number(), session.tenant(), session.device(),
                                 milliseconds(session.age_ms()), std::nullopt,
                                 FootprintOf(session.load())});
    if (session.has_lease_left_ms())
      activity.sessions.back().lease_left = milliseconds(session.lease_left_ms());
  }
  return activity;
}

void Daemon::KillSession(uint64_t number) const {
  v1::KillSessionRequest request;
  request.set_number(number);
  const auto response = connection_->Call<v1::KillSessionResponse>(
      "AdminService/KillSession", request, client::After(timeout_));
  if (!response.found()) {
    throw Error(ErrorCode::kNotFound, ErrorKind::kValue,
                fmt::format("no open session has the number {}", number));
  }
}

}  // namespace tensord
