#include "server/rpc/statistics.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace tensord::rpc {
namespace {

void AddPatterns(std::span<const oracle::Outlook> outlooks, v1::GetStatsResponse& response) {
  std::map<oracle::Pattern, v1::AccessPattern> sums;
  for (const auto& [pattern, confidence, threshold] : outlooks) {
    v1::AccessPattern& sum = sums[pattern];
    sum.set_sessions(sum.sessions() + 1);
    sum.set_confidence(sum.confidence() + confidence);
    sum.set_threshold(sum.threshold() + threshold);
  }
  for (const auto& [pattern, sum] : sums) {
    v1::AccessPattern& mean = *response.add_patterns();
    mean.set_name(std::string(NameOf(pattern)));
    mean.set_sessions(sum.sessions());
    mean.set_confidence(sum.confidence() / sum.sessions());
    mean.set_threshold(sum.threshold() / sum.sessions());
  }
}

std::vector<oracle::Outlook> ConsultOracles(
    std::span<const std::shared_ptr<runtime::Session>> sessions) {
  std::vector<oracle::Outlook> outlooks;
  for (const auto& session : sessions) {
    if (const auto outlook = session->ConsultOracle()) outlooks.push_back(*outlook);
  }
  return outlooks;
}

// Consulting an oracle brings its counters up to date, so `usage` is read after `outlooks`.
v1::GetStatsResponse EncodeUsage(const runtime::Machine& machine, const runtime::Usage& usage,
                                 std::span<const oracle::Outlook> outlooks) {
  v1::GetStatsResponse response;
  for (const auto& [name, value] : usage.counters) (*response.mutable_counters())[name] = value;
  for (size_t i = 0; i < usage.devices.size(); ++i) {
    v1::DeviceWork& work = *response.add_devices();
    work.set_device(machine.engines()[i].info().name);
    work.set_ops(usage.devices[i].ops);
    work.set_seconds(std::chrono::duration<double>(usage.devices[i].time).count());
  }
  AddPatterns(outlooks, response);
  return response;
}

v1::Load LoadOf(runtime::Account& account) {
  using runtime::Counter;
  v1::Load load;
  load.set_memory_bytes(runtime::Quota::HeldBy(account));
  load.set_handles(account.Get(Counter::kLiveHandles));
  load.set_queued_batches(account.Get(Counter::kQueuedBatches));
  load.set_batches(account.Get(Counter::kBatches));
  load.set_busy_seconds(std::chrono::duration<double>(account.busy_time()).count());
  return load;
}

v1::SessionActivity ActivityOf(const runtime::Runtime::Listed& listed) {
  constexpr std::chrono::milliseconds kUnit(1);
  v1::SessionActivity activity;
  activity.set_number(listed.number);
  activity.set_tenant(listed.session->tenant().name());
  activity.set_device(listed.session->device());
  activity.set_age_ms(listed.age / kUnit);
  if (listed.lease_left) activity.set_lease_left_ms(*listed.lease_left / kUnit);
  *activity.mutable_load() = LoadOf(listed.session->account());
  return activity;
}

}  // namespace

v1::GetStatsResponse TotalStatistics(const runtime::Runtime& runtime) {
  const std::vector<oracle::Outlook> outlooks = ConsultOracles(runtime.SessionsOf(nullptr));
  return EncodeUsage(runtime.machine(), {runtime.stats(), runtime.work()}, outlooks);
}

v1::GetStatsResponse TenantStatistics(const runtime::Runtime& runtime,
                                      const runtime::Tenant& tenant) {
  const auto sessions = runtime.SessionsOf(&tenant);
  const std::vector<oracle::Outlook> outlooks = ConsultOracles(sessions);
  runtime::Usage usage = tenant.account()->Read();
  usage.counters["sessions"] = std::ssize(sessions);
  return EncodeUsage(runtime.machine(), usage, outlooks);
}

v1::GetStatsResponse SessionStatistics(const runtime::Machine& machine, runtime::Session& session,
                                       bool reset) {
  std::vector<oracle::Outlook> outlooks;
  if (const auto outlook = session.ConsultOracle()) outlooks.push_back(*outlook);
  return EncodeUsage(machine, session.account().Read(reset), outlooks);
}

v1::GetActivityResponse Activity(const runtime::Runtime& runtime) {
  constexpr size_t kMostSessionsListed = 1 << 14;
  std::map<const runtime::Tenant*, uint32_t> counts;
  std::vector<v1::SessionActivity> sessions;
  for (const runtime::Runtime::Listed& listed : runtime.ListSessions()) {
    ++counts[&listed.session->tenant()];
    sessions.push_back(ActivityOf(listed));
  }
  std::ranges::sort(sessions, std::greater(), [](const v1::SessionActivity& session) {
    return std::pair(session.load().memory_bytes(), session.number());
  });
  sessions.resize(std::min(sessions.size(), kMostSessionsListed));

  v1::GetActivityResponse response;
  response.mutable_sessions()->Add(sessions.begin(), sessions.end());
  for (const runtime::Tenant* tenant : runtime.tenants()) {
    const runtime::Tenant::Terms terms = tenant->terms();
    v1::TenantActivity& activity = *response.add_tenants();
    activity.set_name(tenant->name());
    activity.set_weight(terms.weight);
    if (terms.memory_bytes != runtime::Quota::kNone) activity.set_quota_bytes(terms.memory_bytes);
    activity.set_sessions(counts[tenant]);
    *activity.mutable_load() = LoadOf(*tenant->account());
  }
  return response;
}

}  // namespace tensord::rpc
