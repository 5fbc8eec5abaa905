// What GetStats and the metrics report.
#pragma once

#include "server/runtime/runtime.h"
#include "tensord/v1/admin.pb.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {

v1::GetStatsResponse TotalStatistics(const runtime::Runtime& runtime);
// With `reset`, its counts then start again from 0.
v1::GetStatsResponse TenantStatistics(const runtime::Runtime& runtime,
                                      const runtime::Tenant& tenant);
v1::GetStatsResponse SessionStatistics(const runtime::Machine& machine, runtime::Session& session,
                                       bool reset);

// Of every tenant and session.
v1::GetActivityResponse Activity(const runtime::Runtime& runtime);

}  // namespace tensord::rpc
