// libnvrtc.so.13. The real compiler judges each source, and its CUBIN is replaced by an Image.
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <charconv>
#include <cstring>
#include <thread>
#include <utility>

#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/compiler/cache.h"
#include "tests/fake_cuda/compiler/image.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): nvrtc.h names it.
struct _nvrtcProgram {
  std::string source;
  std::string name;
  // Both end with a NUL that their sizes count. The CUBIN is empty until there is one.
  std::string log = {'\0'};
  std::string cubin;
};

namespace fake_cuda {
namespace {

using Options = std::vector<const char*>;

void* RealSymbol(const char* name) {
  static void* const library = dlopen(FAKE_CUDA_REAL_NVRTC, RTLD_NOW);
  if (library == nullptr) {
    Say("cannot load the real compiler, " FAKE_CUDA_REAL_NVRTC);
    std::abort();
  }
  return dlsym(library, name);
}
#define REAL(function) reinterpret_cast<decltype(&(function))>(RealSymbol(#function))

// The number that follows `before` in `text`, or that precedes `after`.
uint64_t NumberAfter(std::string_view text, std::string_view before, uint64_t otherwise) {
  const size_t start = text.find(before);
  if (start != text.npos) std::from_chars(&text[start + before.size()], text.end(), otherwise);
  return otherwise;
}
uint64_t NumberBefore(std::string_view text, std::string_view after) {
  const size_t end = text.find(after);
  return end == text.npos ? 0 : NumberAfter(text.substr(text.rfind(' ', end - 1)), " ", 0);
}

std::string_view Between(std::string_view text, size_t start, std::string_view end) {
  return text.substr(start, text.find(end, start) - start);
}

// PTX has the names and the launch bounds, and the assembler's log the rest.
std::vector<Image::Entry> ReadEntries(std::string_view ptx, std::string_view log) {
  constexpr std::string_view kEntry = ".entry ";
  std::vector<Image::Entry> entries;
  for (size_t at = ptx.find(kEntry); at != ptx.npos; at = ptx.find(kEntry, at + 1)) {
    const std::string_view name = Between(ptx, at + kEntry.size(), "(");
    const size_t report = log.find(fmt::format("entry function '{}'", name));
    const std::string_view usage = Between(log, log.find("Used ", report), "\n");
    entries.push_back({.name = std::string(name),
                       .max_threads = NumberAfter(Between(ptx, at, "{"), ".maxntid ", 1024),
                       .registers = NumberBefore(usage, " registers"),
                       .shared_bytes = NumberBefore(usage, " bytes smem")});
  }
  return entries;
}

std::string Fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  get_size(program, &size);
  std::string text(size, '\0');
  get(program, text.data());
  return text.substr(0, text.find('\0'));
}

// The result on a line, then the log if it failed, or the image unless the target is virtual.
std::string Judge(const _nvrtcProgram& program, Options options) {
  Image image = {.source = program.source};
  for (const std::string_view option : options) {
    image.arch = static_cast<int>(NumberAfter(option, "sm_", image.arch));
    if (option.ends_with("-fmad=false")) image.fuses_multiply_add = false;
  }
  // Its own cache would call the driver.
  options.insert(options.end(), {"--ptxas-options=-v", "--no-cache"});

  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)
  (&real, program.source.c_str(), program.name.c_str(), 0, nullptr, nullptr);
  const nvrtcResult result =
      REAL(nvrtcCompileProgram)(real, static_cast<int>(options.size()), options.data());
  const std::string log = Fetch(real, REAL(nvrtcGetProgramLogSize), REAL(nvrtcGetProgramLog));
  std::string verdict = fmt::format("{}\n", int{result});
  if (result != NVRTC_SUCCESS) {
    verdict += log;
  } else if (image.arch != 0) {
    image.entries = ReadEntries(Fetch(real, REAL(nvrtcGetPTXSize), REAL(nvrtcGetPTX)), log);
    verdict += Serialize(image);
  }
  REAL(nvrtcDestroyProgram)(&real);
  return verdict;
}

nvrtcResult Compile(_nvrtcProgram& program, const Options& options) {
  Trace("compile", {{"name", program.name}, {"bytes", std::ssize(program.source)}});
  while (IsOn("hold-compiles")) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  if (Injects("fail-compile")) {
    program.log.insert(0, "error: injected by the stand-in");
    return NVRTC_ERROR_COMPILATION;
  }
  const std::string key =
      fmt::format("{}\n{}\n{}", FAKE_CUDA_REAL_NVRTC, fmt::join(options, "\n"), program.source);
  const std::string verdict = ReadFile(
      Cached(key, ".nvrtc", [&](const auto& path) { WriteFile(path, Judge(program, options)); }));
  const auto result = static_cast<nvrtcResult>(std::stoi(verdict));
  const std::string rest = verdict.substr(verdict.find('\n') + 1);
  if (!rest.empty()) (result == NVRTC_SUCCESS ? program.cubin : program.log) = rest + '\0';
  return result;
}

nvrtcResult GetSize(nvrtcProgram program, std::string _nvrtcProgram::*text, size_t* size) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (size == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *size = (program->*text).size();
  return NVRTC_SUCCESS;
}

nvrtcResult Get(nvrtcProgram program, std::string _nvrtcProgram::*text, char* to) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (to == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  (program->*text).copy(to, std::string::npos);
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

// Loading the real library is slow, and a warm cache never needs it.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  if (major == nullptr || minor == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *major = CUDA_VERSION / 1000;
  *minor = CUDA_VERSION % 1000 / 10;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int headers, const char* const* /*texts*/,
                               const char* const* /*names*/) {
  if (headers != 0) Say("nvrtcCreateProgram: headers are not emulated");
  if (program == nullptr || source == nullptr || headers != 0) return NVRTC_ERROR_INVALID_INPUT;
  *program = new _nvrtcProgram{source, name == nullptr ? "default_program" : name};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  if (program == nullptr || *program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  delete std::exchange(*program, nullptr);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  try {
    return Compile(*program, Options(options, options + count));
  } catch (const std::runtime_error& error) {
    Say(fmt::format("nvrtcCompileProgram: {}", error.what()));
    return NVRTC_ERROR_INTERNAL_ERROR;
  }
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return GetSize(program, &_nvrtcProgram::log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return Get(program, &_nvrtcProgram::log, log);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return GetSize(program, &_nvrtcProgram::cubin, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return Get(program, &_nvrtcProgram::cubin, cubin);
}

}  // extern "C"
}  // namespace fake_cuda
