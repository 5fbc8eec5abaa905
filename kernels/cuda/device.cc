#include "kernels/cuda/device.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <utility>

#include "kernels/cuda/custom.h"
#include "kernels/cuda/product.h"
#include "kernels/cuda/stream.h"
#include "kernels/emit/program.h"

namespace tensord::kernels::cuda {
namespace {

// As cuDriverGetVersion counts.
constexpr int kOldestDriver = 13000;

class CudaDevice final : public Device {
 public:
  CudaDevice(std::unique_ptr<Context> context, std::shared_ptr<DiskCache> cache)
      : context_(std::move(context)), compiler_(*context_, std::move(cache)) {}
  // For the members.
  ~CudaDevice() override { context_->Enter(); }

  // It compiles a kernel, so a GPU that NVRTC does not know is found out now.
  absl::Status Start() {
    TENSORD_TRY(allocator_.Start());
    TENSORD_TRY(copier_.Start(allocator_, compiler_));
    const absl::Status products = StartProducts();
    const auto& [name, model, architecture, multiprocessors, shared_bytes] = context_->properties();
    if (!products.ok()) {
      spdlog::warn("{} multiplies matrices without cuBLASLt, which is slower: {}", name,
                   std::string(products.message()));
    }
    size_t free = 0;
    size_t total = 0;
    TENSORD_TRY(driver().cuMemGetInfo(&free, &total));
    info_ = {.name = name,
             .description =
                 fmt::format("{}, sm_{}, {} multiprocessors, {} cuBLASLt", model, architecture,
                             multiprocessors, products.ok() ? "with" : "without"),
             .is_accelerator = true,
             .multiplies_halves = true,
             .memory_bytes = static_cast<int64_t>(free)};
    return absl::OkStatus();
  }

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(int64_t bytes) override {
    return allocator_.Allocate(bytes);
  }

  absl::StatusOr<std::unique_ptr<Memory>> AllocatePinned(int64_t bytes) override {
    return allocator_.AllocatePinned(bytes);
  }

  bool Reaches(const Memory& memory) const override {
    return dynamic_cast<const CudaMemory*>(&memory) != nullptr;
  }

  std::shared_ptr<const Schedule> Fit(const ir::Kernel& kernel, const Geometry& geometry) override {
    if (kernel.skeleton == ir::Skeleton::kCustom) return std::make_shared<CustomSchedule>(geometry);
    if (kernel.skeleton == ir::Skeleton::kMatmul && products_) {
      context_->Enter();
      if (auto product = Product::Fit(**products_, kernel, geometry)) return product;
    }
    const Context::Properties& gpu = context_->properties();
    return std::make_shared<emit::Recipe>(
        emit::MakeRecipe(kernel, geometry, {gpu.multiprocessors, gpu.shared_bytes}));
  }

  absl::StatusOr<std::unique_ptr<Program>> Compile(const ir::Kernel& kernel,
                                                   const Schedule& schedule) override {
    auto program = std::make_unique<CudaProgram>();
    program->operands = kernel.operands;
    program->output = emit::OutputOf(kernel);
    program->shares_launches = ir::SharesLaunches(kernel.skeleton);
    program->is_custom = kernel.skeleton == ir::Skeleton::kCustom;
    absl::StatusOr<std::unique_ptr<Module>> module = std::unique_ptr<Module>();
    if (const auto* recipe = dynamic_cast<const emit::Recipe*>(&schedule)) {
      module = compiler_.Compile(emit::PrintCuda(kernel, *recipe));
    } else if (program->is_custom) {
      module =
          CompileCustom(compiler_, kernel, static_cast<const CustomSchedule&>(schedule).custom);
    }
    if (!module.ok()) return module.status();
    program->module = *std::move(module);
    return program;
  }

  std::unique_ptr<Stream> CreateStream(Purpose purpose) override {
    return streams_.Create(purpose);
  }

  void Trim() override { context_->Note(allocator_.Trim()).IgnoreError(); }

  Fence lost() const override { return context_->lost(); }

  std::map<std::string, int64_t> stats() const override {
    return {{"disk_cache_hits", compiler_.disk_hits()},
            {"graph_builds", streams_.replayer().builds()},
            {"graph_replays", streams_.replayer().replays()},
            {"library_products", streams_.products()}};
  }

 private:
  absl::Status StartProducts() {
    TENSORD_TRY(blas().library.status());
    absl::Status status = blas().cublasLtCreate(products_.emplace(blas().cublasLtDestroy).out());
    if (!status.ok()) products_.reset();
    return status;
  }

  const std::unique_ptr<Context> context_;
  DeviceInfo info_;
  Allocator allocator_{*context_};
  Compiler compiler_;
  Copier copier_;
  std::optional<Owned<cublasLtHandle_t>> products_;
  Streams streams_{*context_, copier_};
};

absl::StatusOr<std::unique_ptr<Device>> Open(int ordinal, std::shared_ptr<DiskCache> cache) {
  auto context = Context::Open(ordinal);
  if (!context.ok()) return context.status();
  auto device = std::make_unique<CudaDevice>(*std::move(context), std::move(cache));
  TENSORD_TRY(device->Start());
  return device;
}

absl::Status Missing(const Library& library, std::string_view what) {
  if (library.status().ok()) return absl::OkStatus();
  return absl::NotFoundError(fmt::format("{} ({})", what, std::string(library.status().message())));
}

}  // namespace

absl::StatusOr<std::vector<DeviceOffer>> FindDevices(const std::shared_ptr<DiskCache>& cache) {
  const Driver& cu = driver();
  TENSORD_TRY(Missing(cu.library,
                      "there is no NVIDIA driver of release 580 or later, or the container was not "
                      "given the GPU, as by --gpus all"));
  // Streams that share one of the GPU's work queues wait for each other. By default it has eight.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
  int version = 0;
  int count = 0;
  TENSORD_TRY(cu.cuInit(0));
  TENSORD_TRY(cu.cuDriverGetVersion(&version));
  if (version < kOldestDriver) {
    return absl::FailedPreconditionError(
        fmt::format("the NVIDIA driver is for CUDA {}.{}, and CUDA 13 needs release 580 or later",
                    version / 1000, version % 1000 / 10));
  }
  TENSORD_TRY(Missing(nvrtc().library,
                      "CUDA 13's NVRTC is not installed, or its directory is not in "
                      "LD_LIBRARY_PATH"));
  TENSORD_TRY(cu.cuDeviceGetCount(&count));
  if (count == 0) return absl::NotFoundError("the NVIDIA driver shows no GPU");
  std::vector<DeviceOffer> offers(count);
  for (int i = 0; i < count; ++i) offers[i].open = [i, cache] { return Open(i, cache); };
  return offers;
}

}  // namespace tensord::kernels::cuda
