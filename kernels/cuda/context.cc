#include "kernels/cuda/context.h"

#include <fmt/format.h>

#include "kernels/device.h"

namespace tensord::kernels::cuda {
namespace {

// The oldest that CUDA 13 compiles for.
constexpr int kOldestArchitecture = 75;

absl::Status Describe(CUdevice device, Context::Properties& properties) {
  const Driver& cu = driver();
  char model[256] = {};
  int major = 0;
  int minor = 0;
  int has_pools = 0;
  TENSORD_TRY(cu.cuDeviceGetName(model, sizeof model - 1, device));
  for (const auto& [value, attribute] :
       {std::pair(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        std::pair(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        std::pair(&properties.multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        std::pair(&properties.shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        std::pair(&has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)}) {
    TENSORD_TRY(cu.cuDeviceGetAttribute(value, attribute, device));
  }
  properties.model = model;
  properties.architecture = major * 10 + minor;
  if (properties.architecture < kOldestArchitecture) {
    return absl::FailedPreconditionError(fmt::format("{} is sm_{}, and CUDA 13 starts at sm_{}",
                                                     model, properties.architecture,
                                                     kOldestArchitecture));
  }
  if (has_pools != 0) return absl::OkStatus();
  return absl::FailedPreconditionError(fmt::format("{} has no stream-ordered memory pools", model));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Context>> Context::Open(int ordinal) {
  Properties properties = {.name = fmt::format("cuda:{}", ordinal)};
  CUdevice device = 0;
  CUcontext context = nullptr;
  TENSORD_TRY(driver().cuDeviceGet(&device, ordinal));
  TENSORD_TRY(Describe(device, properties));
  TENSORD_TRY(driver().cuDevicePrimaryCtxRetain(&context, device));
  std::unique_ptr<Context> opened(new Context(device, context, std::move(properties)));
  TENSORD_TRY(driver().cuCtxSetCurrent(context));
  return opened;
}

Context::~Context() { driver().cuDevicePrimaryCtxRelease.raw(device_); }

absl::Status Context::Note(const absl::Status& status) {
  if (!absl::IsDataLoss(status)) return status;
  if (!losing_.test_and_set()) lost_.Signal(DeviceLost(properties_.name, status));
  return lost_.Wait();
}

uint64_t NewIdentity() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace tensord::kernels::cuda
