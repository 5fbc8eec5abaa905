#pragma once

#include "absl/status/status.h"
#include "server/app/config.h"
#include "server/app/devices.h"

namespace tensord::app {

// Serves until SIGTERM or SIGINT, or until a device is lost; then drains and exits. Reloads on
// SIGHUP. Returns only if it cannot start.
absl::Status Serve(const Config& config, const Backends& backends);

}  // namespace tensord::app
