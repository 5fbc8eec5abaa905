#include "kernels/cuda/custom.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace tensord::kernels::cuda {
namespace {

// After its comments, PTX must start with its version.
bool IsPtx(absl::string_view source) {
  while (true) {
    source = absl::StripLeadingAsciiWhitespace(source);
    const bool is_line = absl::ConsumePrefix(&source, "//");
    if (!is_line && !absl::ConsumePrefix(&source, "/*")) break;
    const size_t end = source.find(is_line ? "\n" : "*/");
    if (end == absl::string_view::npos) return false;
    source.remove_prefix(end + (is_line ? 1 : 2));
  }
  return absl::ConsumePrefix(&source, ".version");
}

absl::Status CheckParameters(CUfunction function, const ir::Kernel& kernel,
                             const std::string& name) {
  std::vector<size_t> declared;
  declared.reserve(kernel.operands.size() + 1);
  for (const auto& [source, dtype] : kernel.operands) {
    declared.push_back(source == ir::Source::kScalar ? SizeOf(dtype) : sizeof(CUdeviceptr));
  }
  declared.push_back(sizeof(CUdeviceptr));
  std::vector<size_t> actual;
  for (size_t offset = 0, size = 0;
       driver().cuFuncGetParamInfo.raw(function, actual.size(), &offset, &size) == CUDA_SUCCESS;) {
    actual.push_back(size);
  }
  if (actual == declared) return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format(
      "the parameters of {} have [{}] bytes, but by its signature, with the result's address last, "
      "they have [{}]",
      name, fmt::join(actual, ", "), fmt::join(declared, ", ")));
}

}  // namespace

CustomSchedule::CustomSchedule(const Geometry& geometry)
    : custom(ir::Custom::From(geometry.parameters)) {
  variant = fmt::format("{} {} {}", custom.name, custom.launch.shared_bytes, custom.source);
  bytes = static_cast<int64_t>(sizeof(*this) + 2 * variant.size());
}

absl::StatusOr<std::unique_ptr<Module>> CompileCustom(Compiler& compiler, const ir::Kernel& kernel,
                                                      const ir::Custom& custom) {
  const emit::Source source = {custom.source, {custom.name}};
  auto module =
      IsPtx(custom.source) ? compiler.AssembleCustom(source) : compiler.CompileCustom(source);
  if (!module.ok()) return module;
  CUfunction function = (*module)->entry(0).function;
  TENSORD_TRY(CheckParameters(function, kernel, custom.name));
  const auto shared_bytes = static_cast<int>(custom.launch.shared_bytes);
  if (!driver()
           .cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               shared_bytes)
           .ok()) {
    return absl::InvalidArgumentError(fmt::format(
        "the GPU cannot give {} another {} bytes of shared memory", custom.name, shared_bytes));
  }
  return module;
}

absl::Status LaunchCustom(const Module& module, const LaunchArgs& args, std::span<uint64_t> words,
                          int64_t output_bytes, CUstream stream) {
  const auto& [grid, block, shared_bytes] =
      static_cast<const CustomSchedule&>(args.schedule).custom.launch;
  std::vector<void*> parameters;
  parameters.reserve(words.size());
  for (uint64_t& word : words) parameters.push_back(&word);
  TENSORD_TRY(driver().cuMemsetD8Async(words.back(), 0, output_bytes, stream));
  return driver().cuLaunchKernel(module.entry(0).function, grid[0], grid[1], grid[2], block[0],
                                 block[1], block[2], shared_bytes, stream, parameters.data(),
                                 nullptr);
}

}  // namespace tensord::kernels::cuda
