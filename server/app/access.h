// Turns the config into who may call the daemon, at the start and at each reload.
#pragma once

#include <string>
#include <vector>

#include "server/app/config.h"
#include "server/app/token_file.h"
#include "server/names/registry.h"
#include "server/rpc/server.h"
#include "server/runtime/runtime.h"

namespace tensord::app {

// Gives each of the config's tenants its terms, starts to restore a new one's names, and says whom
// each token stands for.
std::vector<rpc::Grant> EnrolTenants(const Config& config, const OwnToken& own_token,
                                     runtime::Runtime& runtime, names::Registry& names);

// Reads the config and the certificates again, and applies all of them or nothing. Logs which.
void Reload(const Config& first, OwnToken& own_token, runtime::Runtime& runtime,
            names::Registry& names, rpc::Server& server);

}  // namespace tensord::app
