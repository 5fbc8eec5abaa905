#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/cli/bindings.h"
#include "client/cli/commands.h"

namespace tensord::cli {

// Saves or prints the values that the sinks name.
void DeliverResults(const Options& options, Session& session, const std::vector<Sink>& sinks,
                    const std::map<std::string, Tensor>& values);

}  // namespace tensord::cli
