#include "server/app/tenants.h"

namespace tensord::app {

std::vector<rpc::Grant> EnrolTenants(const Config& config, const std::string& own_token,
                                     runtime::Runtime& runtime) {
  std::vector<rpc::Grant> grants;
  for (const auto& [name, settings] : config.tenants) {
    runtime::Tenant& tenant = runtime.Enrol(name, settings);
    for (const rpc::TokenHash& token : settings.tokens) grants.push_back({token, {tenant, false}});
    if (name != kDefaultTenant) continue;
    const rpc::Caller admin = {tenant, /*is_admin=*/true};
    grants.push_back({rpc::HashToken(own_token), admin});
    for (const rpc::TokenHash& token : config.admin_tokens) grants.push_back({token, admin});
  }
  return grants;
}

}  // namespace tensord::app
