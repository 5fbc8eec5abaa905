#include "kernels/cuda/compiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "absl/cleanup/cleanup.h"

namespace tensord::kernels::cuda {
namespace {

// What the driver keeps for a module beside its code, roughly.
constexpr int64_t kModuleOverhead = 16 << 10;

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
  TENSORD_TRY(context.Note(driver().cuModuleLoadData(loaded->module_.out(), image.data())));
  for (const std::string& name : source.entries) {
    Entry& entry = loaded->entries_.emplace_back(Entry{nullptr, NewIdentity()});
    TENSORD_TRY(context.Note(
        driver().cuModuleGetFunction(&entry.function, *loaded->module_, name.c_str())));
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
    const std::string log = LogOf(program);
    spdlog::error("a kernel does not compile for {}:\n{}", context_.properties().name, log);
    spdlog::debug("its source:\n{}", text);
    constexpr size_t kLongestQuote = 200;
    return absl::InternalError(fmt::format(
        "cannot compile a kernel for {}: {}: {}", context_.properties().name,
        std::string(status.message()), log.substr(0, std::min(log.find('\n'), kLongestQuote))));
  }
  size_t size = 0;
  TENSORD_TRY(rtc.nvrtcGetCUBINSize(program, &size));
  std::string image(size, '\0');
  TENSORD_TRY(rtc.nvrtcGetCUBIN(program, image.data()));
  return image;
}

}  // namespace tensord::kernels::cuda
