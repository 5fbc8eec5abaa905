// NVIDIA's libraries, loaded at run time so that one binary runs with or without them.
#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include <functional>

#include "absl/status/statusor.h"
#include "kernels/try.h"

namespace tensord::kernels::cuda {

// A fault that only a new process recovers from is DATA_LOSS.
absl::Status ToStatus(CUresult result, const char* call);
absl::Status ToStatus(nvrtcResult result, const char* call);
absl::Status ToStatus(cublasStatus_t result, const char* call);

// Never unloaded.
class Library {
 public:
  explicit Library(const char* name);

  void* Find(const char* symbol);
  // Whether it loaded, and had every symbol.
  const absl::Status& status() const { return status_; }

 private:
  void* handle_;
  absl::Status status_;
};

template <typename Signature>
struct Function;

template <typename Result, typename... Args>
struct Function<Result(Args...)> {
  Function(Library& library, const char* name)
      : raw(reinterpret_cast<Result (*)(Args...)>(library.Find(name))), name(name) {}

  absl::Status operator()(Args... args) const { return ToStatus(raw(args...), name); }

  Result (*raw)(Args...);
  const char* name;
};

// The header's macros pick a version of each function, so the name is expanded before it is quoted.
#define TENSORD_QUOTE(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define TENSORD_IMPORT(name) \
  Function<decltype(::name)> name { library, TENSORD_QUOTE(name) }
// NOLINTEND(bugprone-macro-parentheses)

struct Driver {
  Library library{"libcuda.so.1"};

  TENSORD_IMPORT(cuInit);
  TENSORD_IMPORT(cuDriverGetVersion);
  TENSORD_IMPORT(cuGetErrorName);
  TENSORD_IMPORT(cuGetErrorString);
  TENSORD_IMPORT(cuDeviceGetCount);
  TENSORD_IMPORT(cuDeviceGet);
  TENSORD_IMPORT(cuDeviceGetName);
  TENSORD_IMPORT(cuDeviceGetAttribute);
  TENSORD_IMPORT(cuDevicePrimaryCtxRetain);
  TENSORD_IMPORT(cuDevicePrimaryCtxRelease);
  TENSORD_IMPORT(cuCtxSetCurrent);

  TENSORD_IMPORT(cuMemGetInfo);
  TENSORD_IMPORT(cuMemPoolCreate);
  TENSORD_IMPORT(cuMemPoolDestroy);
  TENSORD_IMPORT(cuMemPoolSetAttribute);
  TENSORD_IMPORT(cuMemPoolSetAccess);
  TENSORD_IMPORT(cuMemPoolTrimTo);
  TENSORD_IMPORT(cuMemAllocFromPoolAsync);
  TENSORD_IMPORT(cuMemFreeAsync);
  TENSORD_IMPORT(cuMemHostAlloc);
  TENSORD_IMPORT(cuMemFreeHost);
  TENSORD_IMPORT(cuMemsetD8Async);
  TENSORD_IMPORT(cuMemcpyAsync);
  TENSORD_IMPORT(cuMemcpyHtoDAsync);
  TENSORD_IMPORT(cuMemcpyDtoHAsync);
  TENSORD_IMPORT(cuMemcpyPeerAsync);

  TENSORD_IMPORT(cuStreamCreate);
  TENSORD_IMPORT(cuStreamDestroy);
  TENSORD_IMPORT(cuStreamSynchronize);
  TENSORD_IMPORT(cuEventCreate);
  TENSORD_IMPORT(cuEventDestroy);
  TENSORD_IMPORT(cuEventRecord);
  TENSORD_IMPORT(cuEventQuery);

  TENSORD_IMPORT(cuModuleLoadDataEx);
  TENSORD_IMPORT(cuModuleGetFunction);
  TENSORD_IMPORT(cuModuleUnload);
  TENSORD_IMPORT(cuFuncGetParamInfo);
  TENSORD_IMPORT(cuFuncSetAttribute);
  TENSORD_IMPORT(cuLaunchKernel);

  TENSORD_IMPORT(cuStreamBeginCapture);
  TENSORD_IMPORT(cuStreamEndCapture);
  TENSORD_IMPORT(cuGraphCreate);
  TENSORD_IMPORT(cuGraphDestroy);
  TENSORD_IMPORT(cuGraphAddKernelNode);
  TENSORD_IMPORT(cuGraphAddChildGraphNode);
  TENSORD_IMPORT(cuGraphInstantiateWithFlags);
  TENSORD_IMPORT(cuGraphExecKernelNodeSetParams);
  TENSORD_IMPORT(cuGraphExecChildGraphNodeSetParams);
  TENSORD_IMPORT(cuGraphExecDestroy);
  TENSORD_IMPORT(cuGraphLaunch);
};

struct Nvrtc {
  Library library{"libnvrtc.so.13"};

  TENSORD_IMPORT(nvrtcVersion);
  TENSORD_IMPORT(nvrtcGetErrorString);
  TENSORD_IMPORT(nvrtcCreateProgram);
  TENSORD_IMPORT(nvrtcDestroyProgram);
  TENSORD_IMPORT(nvrtcCompileProgram);
  TENSORD_IMPORT(nvrtcGetProgramLogSize);
  TENSORD_IMPORT(nvrtcGetProgramLog);
  TENSORD_IMPORT(nvrtcGetCUBINSize);
  TENSORD_IMPORT(nvrtcGetCUBIN);
};

struct BlasLt {
  Library library{"libcublasLt.so.13"};

  TENSORD_IMPORT(cublasLtGetStatusName);
  TENSORD_IMPORT(cublasLtCreate);
  TENSORD_IMPORT(cublasLtDestroy);
  TENSORD_IMPORT(cublasLtMatmulDescCreate);
  TENSORD_IMPORT(cublasLtMatmulDescDestroy);
  TENSORD_IMPORT(cublasLtMatmulDescSetAttribute);
  TENSORD_IMPORT(cublasLtMatrixLayoutCreate);
  TENSORD_IMPORT(cublasLtMatrixLayoutDestroy);
  TENSORD_IMPORT(cublasLtMatrixLayoutSetAttribute);
  TENSORD_IMPORT(cublasLtMatmulPreferenceCreate);
  TENSORD_IMPORT(cublasLtMatmulPreferenceDestroy);
  TENSORD_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  TENSORD_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  TENSORD_IMPORT(cublasLtMatmul);
};

#undef TENSORD_IMPORT
#undef TENSORD_QUOTE

// Each is loaded on its first use. Call nothing in one whose library has an error.
const Driver& driver();
const Nvrtc& nvrtc();
const BlasLt& blas();

// A handle of one of the libraries, which `destroy` ends. That can fail only on a lost device.
template <typename Handle>
class Owned {
 public:
  explicit Owned(const auto& destroy)
      : destroy_([raw = destroy.raw](Handle handle) { raw(handle); }) {}
  Owned(const Owned&) = delete;
  ~Owned() {
    if (handle_ != nullptr) destroy_(handle_);
  }

  // For the call that creates it.
  Handle* out() { return &handle_; }
  Handle operator*() const { return handle_; }

 private:
  Handle handle_ = nullptr;
  std::function<void(Handle)> destroy_;
};

}  // namespace tensord::kernels::cuda
