#include "server/app/access.h"

#include <spdlog/spdlog.h>

#include "server/app/certificates.h"

namespace tensord::app {
namespace {

absl::Status TryToReload(const Config& first, OwnToken& own_token, runtime::Runtime& runtime,
                         names::Registry& names, rpc::Server& server) {
  const auto config = ReloadConfig(first);
  if (!config.ok()) return config.status();
  const auto certificates = ReadCertificates(*config);
  if (!certificates.ok()) return certificates.status();
  if (absl::Status status = own_token.Follow(*config); !status.ok()) return status;

  server.SetAccess(EnrolTenants(*config, own_token, runtime, names), *certificates);
  for (const runtime::Tenant* tenant : runtime.tenants()) {
    if (config->tenants.contains(tenant->name())) continue;
    runtime.Expel(*tenant);
    names.Expel(*tenant);
  }
  for (const std::string_view name : ChangesThatNeedRestart(first, *config)) {
    spdlog::warn("{} has changed, which takes a restart", name);
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<rpc::Grant> EnrolTenants(const Config& config, const OwnToken& own_token,
                                     runtime::Runtime& runtime, names::Registry& names) {
  std::vector<rpc::Grant> grants;
  for (const auto& [name, settings] : config.tenants) {
    runtime::Tenant& tenant = runtime.Enrol(name, settings);
    names.Restore(tenant);
    for (const rpc::TokenHash& token : settings.tokens) grants.push_back({token, {tenant, false}});
    if (name != kDefaultTenant) continue;
    const rpc::Caller admin = {tenant, /*is_admin=*/true};
    grants.push_back({rpc::HashToken(own_token.For(config)), admin});
    for (const rpc::TokenHash& token : config.admin_tokens) grants.push_back({token, admin});
  }
  return grants;
}

void Reload(const Config& first, OwnToken& own_token, runtime::Runtime& runtime,
            names::Registry& names, rpc::Server& server) {
  if (const absl::Status status = TryToReload(first, own_token, runtime, names, server);
      status.ok()) {
    spdlog::info("reloaded the tenants, tokens and certificates");
  } else {
    spdlog::error("not reloaded, so the old settings stay: {}", std::string(status.message()));
  }
}

}  // namespace tensord::app
