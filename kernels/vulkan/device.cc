#include "kernels/vulkan/device.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/emit/program.h"
#include "kernels/vulkan/compiler.h"
#include "kernels/vulkan/stream.h"
#include "kernels/vulkan/subnormals.h"

namespace tensord::kernels::vulkan {
namespace {

class VulkanDevice final : public Device {
 public:
  VulkanDevice(std::unique_ptr<Context> context, std::shared_ptr<DiskCache> cache, std::string name)
      : context_(std::move(context)),
        info_{.name = std::move(name),
              .description = survey_.description,
              .is_accelerator = true,
              .multiplies_halves = true,
              .memory_bytes = survey_.free_bytes,
              .borrows_memory = survey_.grade != DeviceOffer::Grade::kDiscrete,
              .largest_allocation = survey_.largest_allocation,
              .gaps = survey_.gaps},
        compiler_(*context_, std::move(cache)) {}

  absl::Status Start() {
    TENSORD_TRY(timeline_.Start());
    target_.has_float64 = !info_.gaps.float64;
    if (!info_.gaps.float32) TENSORD_TRY(CheckSubnormals(ir::DType::kFloat32));
    if (!info_.gaps.float64) TENSORD_TRY(CheckSubnormals(ir::DType::kFloat64));
    if (info_.gaps.float32) {
      spdlog::warn("{} has no IEEE float32, so the CPU does its work on floats", info_.name);
    }
    return absl::OkStatus();
  }

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(int64_t bytes) override {
    return tensors_.Allocate(bytes);
  }

  absl::StatusOr<std::unique_ptr<Memory>> AllocatePinned(int64_t bytes) override {
    return staging_.Allocate(bytes);
  }

  bool Reaches(const Memory& memory) const override {
    const auto* part = dynamic_cast<const Heap::Part*>(&memory);
    return part != nullptr && &part->context() == context_.get();
  }

  std::shared_ptr<const Schedule> Fit(const ir::Kernel& kernel, const Geometry& geometry) override {
    if (kernel.skeleton == ir::Skeleton::kCustom) return std::make_shared<Schedule>();
    return std::make_shared<emit::Recipe>(emit::MakeRecipe(kernel, geometry, target_));
  }

  absl::StatusOr<std::unique_ptr<Program>> Compile(const ir::Kernel& kernel,
                                                   const Schedule& schedule) override {
    if (kernel.skeleton == ir::Skeleton::kCustom) {
      return absl::FailedPreconditionError(
          fmt::format("a custom kernel needs a CUDA device, but is on {}", info_.name));
    }
    auto pipelines = std::make_unique<Pipelines>();
    pipelines->operands = kernel.operands;
    pipelines->output = emit::OutputOf(kernel);
    const auto& recipe = static_cast<const emit::Recipe&>(schedule);
    TENSORD_TRY(compiler_.Compile(emit::PrintGlsl(kernel, recipe, target_), *pipelines));
    return pipelines;
  }

  std::unique_ptr<Stream> CreateStream(Purpose /*purpose*/) override {
    return MakeStream(timeline_, survey_.most_work);
  }

  void Trim() override {
    tensors_.Trim();
    staging_.Trim();
  }

  Fence lost() const override { return context_->lost(); }

  std::map<std::string, int64_t> stats() const override {
    return {{"disk_cache_hits", compiler_.disk_hits()},
            {"command_buffers", timeline_.submissions()},
            {"barriers", timeline_.barriers()},
            {"slabs", tensors_.slabs()}};
  }

 private:
  absl::Status CheckSubnormals(ir::DType dtype) {
    if (survey_.KeepsSubnormals(8 * SizeOf(dtype))) return absl::OkStatus();
    // A GPU that promises nothing may flush in some instructions and not in others.
    absl::StatusOr<bool> computes = false;
    if (survey_.grade == DeviceOffer::Grade::kSoftware) computes = ComputesSubnormals(*this, dtype);
    if (!computes.value_or(true)) {
      target_.flushed.push_back(dtype);
      info_.description += fmt::format(", {} subnormals by integers", Name(dtype));
    }
    return computes.status();
  }

  const std::unique_ptr<Context> context_;
  const Survey& survey_ = context_->survey();
  DeviceInfo info_;
  emit::Target target_ = survey_.target;
  Compiler compiler_;
  Heap tensors_{*context_, Use::kTensors};
  Heap staging_{*context_, Use::kStaging};
  // Last, so that it has seen all work end before the rest goes.
  Timeline timeline_{*context_, staging_};
};

absl::StatusOr<std::unique_ptr<Device>> Open(std::shared_ptr<const Instance> vk,
                                             VkPhysicalDevice physical, const std::string& name,
                                             std::shared_ptr<DiskCache> cache) {
  auto survey = Survey::Of(*vk, physical);
  TENSORD_TRY(survey.status());
  auto context = Context::Open(std::move(vk), *std::move(survey), name);
  TENSORD_TRY(context.status());
  auto device = std::make_unique<VulkanDevice>(*std::move(context), std::move(cache), name);
  TENSORD_TRY(device->Start());
  return device;
}

}  // namespace

absl::StatusOr<std::vector<DeviceOffer>> FindDevices(const std::shared_ptr<DiskCache>& cache) {
  const auto instance = Instance::Create();
  TENSORD_TRY(instance.status());
  const std::shared_ptr<const Instance>& vk = *instance;
  std::vector<VkPhysicalDevice> devices = vk->devices();
  if (devices.empty()) {
    return absl::NotFoundError("no Vulkan driver shows a GPU; a container must be given /dev/dri");
  }
  std::ranges::stable_sort(devices, {},
                           [&](VkPhysicalDevice device) { return GradeOf(*vk, device); });
  std::vector<DeviceOffer> offers;
  std::set<std::string> addresses;
  for (VkPhysicalDevice device : devices) {
    // A card with two drivers is listed twice.
    const std::string address = BusAddressOf(*vk, device);
    if (!address.empty() && !addresses.insert(address).second) continue;
    const std::string name = fmt::format("vulkan:{}", offers.size());
    offers.push_back({[=] { return Open(vk, device, name, cache); }, GradeOf(*vk, device)});
  }
  return offers;
}

}  // namespace tensord::kernels::vulkan
