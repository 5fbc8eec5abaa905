#pragma once

#include <span>
#include <string>

namespace tensord::cli {

// In PEM.
struct Certificates {
  std::string authority;
  std::string certificate;
  std::string key;
};

// A server's certificate for these names and addresses, from a new authority whose key is then
// forgotten, so that it can vouch for nothing else. A host that is neither is a UsageError.
Certificates IssueCertificates(std::span<const std::string> hosts);

}  // namespace tensord::cli
