#pragma once

#include <string>

namespace tensord::v1 {
class ListOpsResponse;
}

namespace tensord::rpc {

// The registry, as ListOps publishes it.
const v1::ListOpsResponse& Catalog();
std::string CatalogAsJson();

}  // namespace tensord::rpc
