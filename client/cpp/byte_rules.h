#pragma once

#include <optional>

#include "client/cpp/shape_rules.h"

namespace tensord::client {

// The result of an op with one of the rules for bytes. Nothing for a dtype that does not suit it,
// which the daemon then names.
std::optional<TensorType> ByteOpType(const v1::OpInfo& info, const OpCall& call);

}  // namespace tensord::client
