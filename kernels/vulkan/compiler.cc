#include "kernels/vulkan/compiler.h"

#include <fmt/format.h>

#include <cstring>
#include <optional>
#include <utility>

namespace tensord::kernels::vulkan {

// On disk: the number of words, the words, and the driver's bytes.
struct Compiler::Code {
  static Code From(std::string_view stored) {
    uint32_t words = 0;
    std::memcpy(&words, stored.data(), sizeof words);
    Code code = {std::vector<uint32_t>(words), std::string(stored.substr(4 + size_t{4} * words))};
    std::memcpy(code.spirv.data(), stored.data() + 4, size_t{4} * words);
    return code;
  }

  std::string ToBytes() const {
    const auto words = static_cast<uint32_t>(spirv.size());
    return std::string(reinterpret_cast<const char*>(&words), sizeof words)
        .append(reinterpret_cast<const char*>(spirv.data()), 4 * spirv.size())
        .append(of_driver);
  }

  std::vector<uint32_t> spirv;
  std::string of_driver;
};

Compiler::Compiler(Context& context, std::shared_ptr<DiskCache> cache)
    : context_(context),
      cache_(std::move(cache)),
      toolchain_(fmt::format("{} {}\n", context.survey().identity,
                             SpirvToolchain(context.survey().float_modes))) {}

absl::Status Compiler::Compile(const emit::Source& source, Pipelines& pipelines) {
  const std::string key = toolchain_ + source.text;
  if (const std::optional<std::string> stored = cache_->Find(key)) {
    ++disk_hits_;
    Code code = Code::From(*stored);
    return Build(code, source.entries.size(), pipelines);
  }
  auto spirv = ToSpirv(source.text, context_.survey().float_modes);
  TENSORD_TRY(spirv.status());
  Code code = {*std::move(spirv)};
  TENSORD_TRY(Build(code, source.entries.size(), pipelines));
  cache_->Insert(key, code.ToBytes());
  return absl::OkStatus();
}

// It leaves the driver's cache in `code`.
absl::Status Compiler::Build(Code& code, size_t entries, Pipelines& pipelines) {
  const Instance& vk = context_.vk();
  Owned<VkShaderModule> module;
  TENSORD_TRY(context_.Make(vk.CreateShaderModule, vk.DestroyShaderModule, "vkCreateShaderModule",
                            {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                             .codeSize = 4 * code.spirv.size(),
                             .pCode = code.spirv.data()},
                            module));
  Owned<VkPipelineCache> cache;
  TENSORD_TRY(context_.Make(vk.CreatePipelineCache, vk.DestroyPipelineCache,
                            "vkCreatePipelineCache",
                            {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                             .initialDataSize = code.of_driver.size(),
                             .pInitialData = code.of_driver.data()},
                            cache));
  for (uint32_t entry = 0; entry < entries; ++entry) {
    const VkSpecializationMapEntry constant = {0, 0, sizeof entry};
    const VkSpecializationInfo choice = {1, &constant, sizeof entry, &entry};
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module.get(),
                  .pName = "main",
                  .pSpecializationInfo = &choice},
        .layout = context_.pipeline_layout()};
    VkPipeline pipeline = nullptr;
    TENSORD_TRY(context_.Check(
        vk.CreateComputePipelines(context_.device(), cache.get(), 1, &info, nullptr, &pipeline),
        "vkCreateComputePipelines"));
    pipelines.entries.push_back(context_.Own(pipeline, vk.DestroyPipeline));
  }

  size_t size = 0;
  vk.GetPipelineCacheData(context_.device(), cache.get(), &size, nullptr);
  code.of_driver.resize(size);
  const VkResult copied =
      vk.GetPipelineCacheData(context_.device(), cache.get(), &size, code.of_driver.data());
  code.of_driver.resize(copied == VK_SUCCESS ? size : 0);
  // A driver does not say what it keeps of a pipeline. This is about what Mesa's do.
  constexpr size_t kBytesPerWord = 32;
  pipelines.code_bytes = static_cast<int64_t>(kBytesPerWord * code.spirv.size() + size);
  return absl::OkStatus();
}

}  // namespace tensord::kernels::vulkan
