#include "kernels/cuda/compiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace tensord::kernels::cuda {
namespace {

// What the driver keeps for a module beside its code, roughly.
constexpr int64_t kModuleOverhead = 16 << 10;
constexpr size_t kLongestLog = 8 << 10;

// A log quotes the source, and cutting it may split a character, which no message can carry.
std::string Quotable(std::string log) {
  log.resize(std::min(log.size(), kLongestLog));
  std::ranges::replace_if(
      log,
      [](unsigned char byte) {
        return byte >= 0x7f || (byte < ' ' && byte != '\n' && byte != '\t');
      },
      '?');
  return log;
}

std::string LogOf(nvrtcProgram program) {
  size_t size = 0;
  if (!nvrtc().nvrtcGetProgramLogSize(program, &size).ok()) return "";
  std::string log(size, '\0');
  return nvrtc().nvrtcGetProgramLog(program, log.data()).ok() ? log.c_str() : "";
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> Module::Load(Context& context, const std::string& image,
                                                     const emit::Source& source) {
  context.Enter();
  std::unique_ptr<Module> loaded(new Module(context, std::ssize(image) + kModuleOverhead));
  std::string log(kLongestLog, '\0');
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): so the driver takes a size.
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  const absl::Status status = context.Note(driver().cuModuleLoadDataEx(
      loaded->module_.out(), image.data(), options.size(), options.data(), values.data()));
  if (!status.ok() && log[0] != '\0') {
    return absl::InvalidArgumentError(
        fmt::format("the kernel does not assemble:\n{}", Quotable(log.substr(0, log.find('\0')))));
  }
  TENSORD_TRY(status);
  for (const std::string& name : source.entries) {
    Entry& entry = loaded->entries_.emplace_back(Entry{nullptr, NewIdentity()});
    const CUresult found =
        driver().cuModuleGetFunction.raw(&entry.function, *loaded->module_, name.c_str());
    if (found == CUDA_ERROR_NOT_FOUND) {
      return absl::InvalidArgumentError(fmt::format(
          "the source has no kernel {}; in C++, declare it extern \"C\" __global__", name));
    }
    TENSORD_TRY(context.Note(ToStatus(found, "cuModuleGetFunction")));
    if (!source.sizes_shared_memory) continue;
    TENSORD_TRY(context.Note(
        driver().cuFuncSetAttribute(entry.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    context.properties().shared_bytes)));
  }
  return loaded;
}

// A CUBIN, since a driver may refuse the PTX of a newer toolkit. A contracted a*b+c rounds once, so
// fusion would change results. NVRTC would take a generic lambda for the host's.
Compiler::Compiler(Context& context, std::shared_ptr<DiskCache> cache)
    : context_(context),
      cache_(std::move(cache)),
      options_{fmt::format("--gpu-architecture=sm_{}", context.properties().architecture),
               "--fmad=false", "--std=c++17", "-default-device"} {
  int major = 0;
  int minor = 0;
  nvrtc().nvrtcVersion.raw(&major, &minor);
  toolchain_ = fmt::format("NVRTC {}.{} for {} with {}\n", major, minor, context.properties().model,
                           fmt::join(options_, " "));
}

absl::StatusOr<std::unique_ptr<Module>> Compiler::Compile(const emit::Source& source) {
  auto module = CompileCustom(source);
  if (!absl::IsInvalidArgument(module.status())) return module;
  const std::string& gpu = context_.properties().name;
  const std::string log(module.status().message());
  spdlog::error("on {}, {}", gpu, log);
  spdlog::debug("its source:\n{}", source.text);
  constexpr size_t kLongestQuote = 200;
  const std::string cause = log.substr(log.find('\n') + 1, kLongestQuote);
  return absl::InternalError(
      fmt::format("cannot compile a kernel for {}: {}", gpu, cause.substr(0, cause.find('\n'))));
}

absl::StatusOr<std::unique_ptr<Module>> Compiler::CompileCustom(const emit::Source& source) {
  const std::string key = toolchain_ + source.text;
  if (const std::optional<std::string> image = cache_->Find(key)) {
    if (auto module = Module::Load(context_, *image, source); module.ok()) {
      ++disk_hits_;
      return module;
    }
  }
  const absl::StatusOr<std::string> image = Translate(source.text);
  if (!image.ok()) return image.status();
  cache_->Insert(key, *image);
  return Module::Load(context_, *image, source);
}

absl::StatusOr<std::string> Compiler::Translate(const std::string& text) const {
  const Nvrtc& rtc = nvrtc();
  nvrtcProgram program = nullptr;
  TENSORD_TRY(rtc.nvrtcCreateProgram(&program, text.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const absl::Cleanup destroy = [&] { rtc.nvrtcDestroyProgram.raw(&program); };
  std::vector<const char*> options;
  options.reserve(options_.size());
  for (const std::string& option : options_) options.push_back(option.c_str());
  const absl::Status status = rtc.nvrtcCompileProgram(program, std::ssize(options), options.data());
  if (!status.ok()) {
    return absl::InvalidArgumentError(fmt::format("the kernel does not compile ({}):\n{}",
                                                  std::string(status.message()),
                                                  Quotable(LogOf(program))));
  }
  size_t size = 0;
  TENSORD_TRY(rtc.nvrtcGetCUBINSize(program, &size));
  std::string image(size, '\0');
  TENSORD_TRY(rtc.nvrtcGetCUBIN(program, image.data()));
  return image;
}

}  // namespace tensord::kernels::cuda
