#pragma once

#include "client/cpp/endpoint.h"

namespace tensord::client {

// Fills in the token and the certificates of an endpoint that has its address. An option beats a
// variable, which beats the config file.
void FindCredentials(const ConnectOptions& options, const Config& config, Endpoint& endpoint);

}  // namespace tensord::client
