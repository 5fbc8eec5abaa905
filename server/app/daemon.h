#pragma once

#include "absl/status/status.h"
#include "server/app/config.h"
#include "server/runtime/runtime.h"

namespace tensord::app {

// Serves until SIGTERM or SIGINT, then drains and exits. Returns only if it cannot start.
absl::Status Serve(const Config& config, const runtime::Runtime::DeviceFactory& create_device);

}  // namespace tensord::app
