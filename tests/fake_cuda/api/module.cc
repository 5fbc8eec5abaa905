// Modules and launches.
#include "tests/fake_cuda/api/module.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstring>
#include <map>

#include "tests/fake_cuda/api/call.h"
#include "tests/fake_cuda/api/stream.h"
#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/machine/grid.h"

namespace fake_cuda {
namespace {

constexpr uint64_t kUnaskedSharedBytes = 48 << 10;
constexpr uint64_t kRegistersPerBlock = 64 << 10;

struct Function {
  Image::Entry facts;
  HostCode* code;
  const Entry* entry;
  int device;
  std::shared_ptr<const std::atomic<bool>> unloaded;
  // Static and dynamic together.
  uint64_t most_shared_bytes = kUnaskedSharedBytes;
};

struct Module {
  int device;
  std::map<std::string, CUfunction> functions;
  std::shared_ptr<std::atomic<bool>> unloaded = std::make_shared<std::atomic<bool>>();
};

Registry<CUmodule, Module> modules("module");
Registry<CUfunction, Function> functions("function");

uint64_t RoundUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

void CheckLimits(const Function& function, const Launch& launch) {
  const Image::Entry& facts = function.facts;
  const uint3 grid = launch.grid;
  const uint3 block = launch.block;
  Require(Volume(grid) > 0 && grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535,
          CUDA_ERROR_INVALID_VALUE, "launch limits: a grid of {} x {} x {} blocks", grid.x, grid.y,
          grid.z);
  Require(Volume(block) > 0 && Volume(block) <= facts.max_threads && block.z <= 64,
          CUDA_ERROR_INVALID_VALUE,
          "launch limits: a block of {} x {} x {} threads, where {} takes at most {}", block.x,
          block.y, block.z, facts.name, facts.max_threads);
  // Registers are dealt 8 to a thread, to four warps at a time.
  Require(RoundUp(facts.registers, 8) * RoundUp(Volume(block), 128) <= kRegistersPerBlock,
          CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "launch limits: {} threads of {} registers each",
          Volume(block), facts.registers);
  Require(facts.shared_bytes + launch.dynamic_shared_bytes <= function.most_shared_bytes,
          CUDA_ERROR_INVALID_VALUE,
          "launch limits: {} bytes of shared memory, where {} is allowed {}",
          facts.shared_bytes + launch.dynamic_shared_bytes, facts.name, function.most_shared_bytes);
}

// A CUBIN runs on its own architecture and on later minor versions of it.
bool RunsHere(int arch) { return arch / 10 == settings().arch / 10 && arch <= settings().arch; }

}  // namespace

int MostSharedBytes() {
  switch (settings().arch) {
    case 75:
      return 64 << 10;
    case 80:
    case 87:
      return 163 << 10;
    case 90:
    case 100:
    case 103:
    case 110:
      return 227 << 10;
    default:
      return 99 << 10;
  }
}

Graph::Node KernelNode(const CUDA_KERNEL_NODE_PARAMS& parameters) {
  const std::shared_ptr<const Function> function = functions.Share(parameters.func);
  Launch launch = {function->code,
                   function->entry,
                   {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
                   {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ},
                   parameters.sharedMemBytes};
  CheckLimits(*function, launch);
  Require(parameters.extra == nullptr, CUDA_ERROR_NOT_SUPPORTED, "`extra` is not emulated");
  const unsigned* const bytes = function->entry->parameter_bytes;
  for (size_t i = 0; bytes[i] != 0; ++i) {
    void* value = (&Required(parameters.kernelParams))[i];
    launch.parameters.emplace_back(&Required(static_cast<char*>(value)), bytes[i]);
  }

  auto run = [function, launch = std::move(launch)](Footprint& footprint) {
    if (!*function->unloaded) Grid::Run(launch, footprint);
    Require(!*function->unloaded, kUndefined, "its module was unloaded before it finished");
  };
  return {.kernel = std::make_shared<Work>(
              Work{"kernel " + function->facts.name, "hold-kernels", std::move(run)}),
          .device = function->device};
}

extern "C" {

// A bad image is an ordinary error, since a cache on disk may hold one.
CUresult cuModuleLoadData(CUmodule* handle, const void* cubin) {
  return Call(__func__, Needs::kContext, [&] {
    const std::optional<Image> image = Parse(&Required(static_cast<const char*>(cubin)));
    if (!image) {
      Say("cuModuleLoadData: the image is damaged, or is not from the stand-in's NVRTC");
      return CUDA_ERROR_INVALID_IMAGE;
    }
    if (!RunsHere(image->arch)) {
      Say(fmt::format("cuModuleLoadData: the image is for sm_{}, and the GPU is sm_{}", image->arch,
                      settings().arch));
      return CUDA_ERROR_NO_BINARY_FOR_GPU;
    }
    HostCode* code = [&] {
      const Unlocked unlocked;
      return &HostCode::Load(*image);
    }();
    Module module = {CurrentDevice()};
    for (const Image::Entry& entry : image->entries) {
      module.functions[entry.name] = functions.Add(
          Function{entry, code, &code->entry(entry.name), module.device, module.unloaded});
    }
    Required(handle) = modules.Add(std::move(module));
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  if (std::strstr(static_cast<const char*>(image), ".version") == nullptr)
    return cuModuleLoadData(handle, image);
  std::map<CUjit_option, void*> given;
  for (unsigned i = 0; i < count; ++i) given[options[i]] = values[i];
  std::snprintf(static_cast<char*>(given[CU_JIT_ERROR_LOG_BUFFER]),
                reinterpret_cast<size_t>(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]),
                "the stand-in runs no PTX");
  return CUDA_ERROR_INVALID_PTX;
}

// Asking past the last one is how a caller learns their number.
CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  return Call(__func__, Needs::kContext, [&] {
    const unsigned* const bytes = functions[handle].entry->parameter_bytes;
    for (size_t i = 0, end = 0; bytes[i] != 0; ++i) {
      Required(offset) = RoundUp(end, std::min<uint64_t>(std::bit_floor(bytes[i]), 8));
      Required(size) = bytes[i];
      if (i == index) return CUDA_SUCCESS;
      end = *offset + *size;
    }
    return CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Call(__func__, Needs::kContext, [&] {
    const auto found = modules[module].functions.find(&Required(name));
    if (found == modules[module].functions.end()) return CUDA_ERROR_NOT_FOUND;
    Required(function) = found->second;
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return Do(__func__, Needs::kContext, [&] {
    Function& function = functions[handle];
    Require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED,
            "function attribute {} is not emulated", int{attribute});
    const int64_t bytes = static_cast<int64_t>(function.facts.shared_bytes) + value;
    Require(value >= 0 && bytes <= MostSharedBytes(), CUDA_ERROR_INVALID_VALUE,
            "launch limits: {} bytes of shared memory, where the GPU has {}", bytes,
            MostSharedBytes());
    function.most_shared_bytes = bytes;
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return Do(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    const std::shared_ptr<Module> module = modules.Remove(handle);
    RequireCurrent(module->device, "module");
    for (const auto& [name, function] : module->functions) functions.Remove(function);
    *module->unloaded = true;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void** parameters, void** extra) {
  return Call(__func__, Needs::kContext, [&] {
    Stream& stream = *Stream::Find(handle);
    Graph::Node node = KernelNode({function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                   shared_bytes, parameters, extra});
    RequireCurrent(node.device, "function");
    if (Injects("fail-launch")) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    stream.Launch(std::move(node.kernel));
    Trace("launch", {{"device", stream.device},
                     {"stream", stream.id},
                     {"kernel", functions[function].facts.name},
                     {"blocks", int64_t{grid_x} * grid_y * grid_z},
                     {"threads", int64_t{block_x} * block_y * block_z},
                     {"captured", stream.capture != nullptr}});
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace fake_cuda
