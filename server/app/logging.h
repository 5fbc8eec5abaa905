#pragma once

#include "server/app/config.h"

namespace tensord::app {

// To standard error, at the level and in the format that are set.
void StartLogging(const Config& config);

}  // namespace tensord::app
