#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tensord::app {

// Claims the path for as long as the process lives, calls `listen` to make the socket, and gives
// that its mode. gRPC would replace any socket there; this lets it replace only a dead one.
absl::Status ListenOnSocket(const std::string& path, int mode,
                            absl::FunctionRef<absl::Status()> listen);

}  // namespace tensord::app
