#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <memory>

#include "server/rpc/backend.h"

namespace tensord::rpc {

inline constexpr int kMaxMessageBytes = 32 << 20;

std::unique_ptr<grpc::Service> CreateTensorService(const Backend& backend);
std::unique_ptr<grpc::Service> CreateNameService(const Backend& backend);
std::unique_ptr<grpc::Service> CreateProfileService(const Backend& backend);
std::unique_ptr<grpc::Service> CreateAdminService(const Backend& backend);

// Takes every call that no other service does: answers reflection, and refuses the rest.
std::unique_ptr<grpc::CallbackGenericService> CreateReflectionService(Gate& gate);

}  // namespace tensord::rpc
