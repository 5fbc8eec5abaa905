#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "kernels/disk_cache.h"
#include "kernels/emit/recipe.h"
#include "kernels/vulkan/context.h"

namespace tensord::kernels::vulkan {

struct Pipelines final : Program {
  int64_t bytes() const override { return code_bytes; }

  // By entry.
  std::vector<Owned<VkPipeline>> entries;
  int64_t code_bytes = 0;
  std::vector<ir::Operand> operands;
  ir::DType output;
};

// From a shader's text to its pipelines. The disk keeps its SPIR-V, and the driver's cache of those
// pipelines. Thread-safe.
class Compiler {
 public:
  Compiler(Context& context, std::shared_ptr<DiskCache> cache);

  // Fills in the entries and their bytes.
  absl::Status Compile(const emit::Source& source, Pipelines& pipelines);

  int64_t disk_hits() const { return disk_hits_; }

 private:
  struct Code;

  absl::Status Build(Code& code, size_t entries, Pipelines& pipelines);

  Context& context_;
  const std::shared_ptr<DiskCache> cache_;
  const std::string toolchain_;
  std::atomic<int64_t> disk_hits_ = 0;
};

}  // namespace tensord::kernels::vulkan
