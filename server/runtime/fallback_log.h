#pragma once

#include "absl/status/status.h"

namespace tensord::runtime {

// Notes that a step of this op ran on the CPU: for this reason, or with none because its device
// lacks it. Each of the two kinds gets at most a line a second.
void LogFallback(const char* op_name, const absl::Status& reason);

}  // namespace tensord::runtime
