#include "server/rpc/statistics.h"

#include <chrono>

namespace tensord::rpc {
namespace {

v1::GetStatsResponse EncodeUsage(const runtime::Machine& machine, const runtime::Usage& usage) {
  v1::GetStatsResponse response;
  for (const auto& [name, value] : usage.counters) (*response.mutable_counters())[name] = value;
  for (size_t i = 0; i < usage.devices.size(); ++i) {
    v1::DeviceWork& work = *response.add_devices();
    work.set_device(machine.engines()[i].info().name);
    work.set_ops(usage.devices[i].ops);
    work.set_seconds(std::chrono::duration<double>(usage.devices[i].time).count());
  }
  return response;
}

}  // namespace

v1::GetStatsResponse TotalStatistics(const runtime::Runtime& runtime) {
  return EncodeUsage(runtime.machine(), {runtime.stats(), runtime.work()});
}

v1::GetStatsResponse SessionStatistics(const runtime::Machine& machine, runtime::Session& session,
                                       bool reset) {
  return EncodeUsage(machine, session.account().Read(reset));
}

}  // namespace tensord::rpc
