#include "server/rpc/statistics.h"

#include <chrono>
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

}  // namespace tensord::rpc
