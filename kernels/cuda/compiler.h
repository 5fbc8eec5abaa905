#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "kernels/cuda/context.h"
#include "kernels/device.h"
#include "kernels/disk_cache.h"
#include "kernels/emit/recipe.h"

namespace tensord::kernels::cuda {

// Loaded code.
class Module final : public Program {
 public:
  struct Entry {
    CUfunction function;
    uint64_t identity;
  };

  // From a CUBIN or from PTX. INVALID_ARGUMENT if that is at fault.
  static absl::StatusOr<std::unique_ptr<Module>> Load(Context& context, const std::string& image,
                                                      const emit::Source& source);
  // For the handle, which ends after this.
  ~Module() override { context_.Enter(); }

  int64_t bytes() const override { return bytes_; }
  const Entry& entry(int position) const { return entries_[position]; }

 private:
  Module(Context& context, int64_t bytes) : context_(context), bytes_(bytes) {}

  Context& context_;
  const int64_t bytes_;
  Owned<CUmodule> module_{driver().cuModuleUnload};
  std::vector<Entry> entries_;
};

// From source text to one GPU's machine code, by NVRTC or from the disk. Thread-safe.
class Compiler {
 public:
  Compiler(Context& context, std::shared_ptr<DiskCache> cache);

  absl::StatusOr<std::unique_ptr<Module>> Compile(const emit::Source& source);
  // For a client's CUDA C++, and its PTX. INVALID_ARGUMENT, with the log, if the text is at fault.
  absl::StatusOr<std::unique_ptr<Module>> CompileCustom(const emit::Source& source);
  absl::StatusOr<std::unique_ptr<Module>> AssembleCustom(const emit::Source& source) {
    return Module::Load(context_, source.text, source);
  }

  int64_t disk_hits() const { return disk_hits_; }

 private:
  absl::StatusOr<std::string> Translate(const std::string& text) const;

  Context& context_;
  const std::shared_ptr<DiskCache> cache_;
  const std::vector<std::string> options_;
  // All that the code depends on, but for its source.
  std::string toolchain_;
  std::atomic<int64_t> disk_hits_ = 0;
};

}  // namespace tensord::kernels::cuda
