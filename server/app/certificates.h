#pragma once

#include "absl/status/statusor.h"
#include "server/app/config.h"
#include "server/rpc/access.h"

namespace tensord::app {

// Reads the config's PEM files, if it names any, and refuses what could not be served.
absl::StatusOr<rpc::Certificates> ReadCertificates(const Config& config);

}  // namespace tensord::app
