#pragma once

#include "client/cpp/files/json.h"
#include "tensord/grid/values.h"

namespace tensord::client {

// Bare rows of integers. As with `CheckGrid`, which is still to do, the caller names the value.
grid::Grid GridOf(const nlohmann::json& rows);

}  // namespace tensord::client
