// Who may call the daemon.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "server/runtime/tenant.h"

namespace tensord::rpc {

// Whom a token stands for.
struct Caller {
  runtime::Tenant& tenant;
  bool is_admin;
};

// SHA-256. A token is random and long, so it needs no salt and no slow hash.
using TokenHash = std::array<unsigned char, 32>;

TokenHash HashToken(std::string_view token);

struct Grant {
  TokenHash token;
  Caller caller;
};

// PEM text.
struct Certificates {
  // Empty for plaintext.
  std::string chain;
  std::string key;
  // Empty if clients need no certificate.
  std::string client_ca;
};

}  // namespace tensord::rpc
