// Starting the driver, its GPUs, and their contexts.
#include <cstdio>
#include <map>

#include "tests/fake_cuda/api/call.h"
#include "tests/fake_cuda/api/module.h"
#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/machine/timeline.h"

namespace fake_cuda {
namespace {

struct PrimaryContext {
  CUcontext handle = nullptr;
  int references = 0;
};

bool initialized = false;
Registry<CUcontext, int> contexts("context");
auto& primary_contexts = *new std::map<int, PrimaryContext>;
thread_local CUcontext current_context = nullptr;

const char* ErrorName(CUresult error) {
#define NAME(code) \
  case code:       \
    return #code;
  switch (error) {
    NAME(CUDA_SUCCESS)
    NAME(CUDA_ERROR_INVALID_VALUE)
    NAME(CUDA_ERROR_OUT_OF_MEMORY)
    NAME(CUDA_ERROR_NOT_INITIALIZED)
    NAME(CUDA_ERROR_NO_DEVICE)
    NAME(CUDA_ERROR_INVALID_DEVICE)
    NAME(CUDA_ERROR_INVALID_IMAGE)
    NAME(CUDA_ERROR_INVALID_CONTEXT)
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU)
    NAME(CUDA_ERROR_OPERATING_SYSTEM)
    NAME(CUDA_ERROR_INVALID_HANDLE)
    NAME(CUDA_ERROR_ILLEGAL_STATE)
    NAME(CUDA_ERROR_NOT_FOUND)
    NAME(CUDA_ERROR_NOT_READY)
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
    NAME(CUDA_ERROR_MISALIGNED_ADDRESS)
    NAME(CUDA_ERROR_LAUNCH_FAILED)
    NAME(CUDA_ERROR_NOT_SUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_MERGE)
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
    NAME(CUDA_ERROR_CAPTURED_EVENT)
    NAME(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
    default:
      return nullptr;
  }
#undef NAME
}

int64_t Attribute(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return settings().arch / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return settings().arch % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return settings().multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return MostSharedBytes();
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED:
      return settings().host_pools ? 1 : 0;
    default:
      throw Violation(CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not emulated", int{attribute});
  }
}

}  // namespace

CUresult Call(std::string_view name, Needs needs, const std::function<CUresult()>& body) {
  const std::lock_guard lock(GlobalMutex());
  Timeline& timeline = Timeline::Get();
  const auto fail = [&](CUresult code, const char* message) {
    timeline.Fail(code, fmt::format("{}: {}", name, message));
    return code;
  };
  if (timeline.sticky_error() != CUDA_SUCCESS) return timeline.sticky_error();
  try {
    Require(needs == Needs::kNothing || initialized, CUDA_ERROR_NOT_INITIALIZED,
            "cuInit has not succeeded");
    if (needs == Needs::kContext) CurrentDevice();
    const CUresult result = body();
    return timeline.sticky_error() != CUDA_SUCCESS ? timeline.sticky_error() : result;
  } catch (const Violation& violation) {
    return fail(violation.code(), violation.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(CUDA_ERROR_OPERATING_SYSTEM, error.what());
  }
}

int DeviceOf(CUcontext context) { return contexts[context]; }

int CurrentDevice() {
  Require(current_context != nullptr, CUDA_ERROR_INVALID_CONTEXT,
          "this thread has no current context");
  return DeviceOf(current_context);
}

void RequireCurrent(int device, std::string_view what) {
  Require(device == CurrentDevice(), CUDA_ERROR_INVALID_HANDLE,
          "wrong context: the {} belongs to GPU {}, and the current context to GPU {}", what,
          device, CurrentDevice());
}

void RequireDevice(int device) {
  Require(device >= 0 && device < settings().devices, CUDA_ERROR_INVALID_DEVICE,
          "there is no GPU {}", device);
}

uintptr_t NextHandle() {
  // The first few numbers name the default streams.
  static uintptr_t last = 0x100;
  return ++last;
}

extern "C" {

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = ErrorName(error);
  return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDriverGetVersion(int* version) {
  return Do(__func__, Needs::kNothing,
            [&] { Required(version) = static_cast<int>(settings().driver_version); });
}

CUresult cuInit(unsigned flags) {
  return Call(__func__, Needs::kNothing, [&] {
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    initialized = settings().devices > 0;
    return initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
  });
}

CUresult cuDeviceGetCount(int* count) {
  return Do(__func__, Needs::kInit,
            [&] { Required(count) = static_cast<int>(settings().devices); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Call(__func__, Needs::kInit, [&] {
    if (ordinal < 0 || ordinal >= settings().devices) return CUDA_ERROR_INVALID_DEVICE;
    Required(device) = ordinal;
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return Do(__func__, Needs::kInit, [&] {
    RequireDevice(device);
    std::snprintf(&Required(name), length, "Stand-in GPU %d (emulated)", device);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return Do(__func__, Needs::kInit, [&] {
    RequireDevice(device);
    Required(value) = static_cast<int>(Attribute(attribute));
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Do(__func__, Needs::kInit, [&] {
    RequireDevice(device);
    PrimaryContext& primary = primary_contexts[device];
    if (primary.references++ == 0) primary.handle = contexts.Add(device);
    Required(context) = primary.handle;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Do(__func__, Needs::kInit, [&] {
    PrimaryContext& primary = primary_contexts[device];
    Require(primary.references > 0, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--primary.references == 0) contexts.Remove(primary.handle);
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return Do(__func__, Needs::kInit, [&] {
    if (context != nullptr) DeviceOf(context);
    current_context = context;
  });
}

}  // extern "C"
}  // namespace fake_cuda
