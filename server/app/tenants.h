#pragma once

#include <string>
#include <vector>

#include "server/app/config.h"
#include "server/rpc/access.h"
#include "server/runtime/runtime.h"

namespace tensord::app {

// Gives each of the config's tenants its terms, and says whom each token stands for.
std::vector<rpc::Grant> EnrolTenants(const Config& config, const std::string& own_token,
                                     runtime::Runtime& runtime);

}  // namespace tensord::app
