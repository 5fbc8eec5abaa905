#include "tests/fake_cuda/base/settings.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <random>

namespace fake_cuda {
namespace {

[[noreturn]] void Refuse(const char* variable, std::string_view problem) {
  Say(fmt::format("{}={} {}", variable, std::getenv(variable), problem));
  std::_Exit(EXIT_FAILURE);
}

std::string_view Text(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? "" : text;
}

int64_t Number(const char* variable, int64_t otherwise) {
  const std::string_view text = Text(variable);
  if (text.empty()) return otherwise;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0) {
    Refuse(variable, "is not a whole number");
  }
  return number;
}

Settings Read() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&Read), &self);
  const auto driver = std::filesystem::absolute(self.dli_fname);
  const std::string_view cache = Text("FAKE_CUDA_CACHE");
  return {
      .seed = Number("FAKE_CUDA_SEED", 1),
      .devices = Number("FAKE_CUDA_DEVICES", 2),
      .driver_version = Number("FAKE_CUDA_DRIVER_VERSION", 13000),
      .arch = Number("FAKE_CUDA_ARCH", 90),
      .multiprocessors = Number("FAKE_CUDA_MULTIPROCESSORS", 4),
      .memory_bytes = Number("FAKE_CUDA_MEMORY", int64_t{4} << 30),
      .host_pools = Number("FAKE_CUDA_HOST_POOLS", 1) != 0,
      .cache = cache.empty() ? driver.parent_path() / "cache" : std::filesystem::absolute(cache),
      .control = Text("FAKE_CUDA_CONTROL"),
      .driver = driver};
}

FILE* OpenTrace() {
  const std::string_view path = Text("FAKE_CUDA_TRACE");
  if (path.empty()) return nullptr;
  FILE* file = std::fopen(path.data(), "ae");
  if (file == nullptr) Refuse("FAKE_CUDA_TRACE", "cannot be written");
  std::setvbuf(file, nullptr, _IONBF, 0);
  return file;
}

bool Strikes(const std::filesystem::path& file) {
  static std::mutex mutex;
  static std::mt19937_64 random(settings().seed);
  std::ifstream text(file);
  if (!text) return false;
  double probability = 1;
  text >> probability;
  const std::lock_guard lock(mutex);
  return std::bernoulli_distribution(probability)(random);
}

std::string Json(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c != '"' && c != '\\';
    quoted += plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<uint8_t>(c));
  }
  return quoted + '"';
}
std::string Json(std::integral auto value) { return fmt::to_string(value); }

}  // namespace

const Settings& settings() {
  static const auto& settings = *new Settings(Read());
  return settings;
}

bool IsOn(std::string_view switch_name) {
  std::error_code ignored;
  return !settings().control.empty() && exists(settings().control / switch_name, ignored);
}

bool Injects(std::string_view switch_name) {
  if (settings().control.empty()) return false;
  const std::filesystem::path file = settings().control / switch_name;
  std::error_code ignored;
  if (!std::filesystem::remove(file.string() + "-once", ignored) && !Strikes(file)) return false;
  Say(fmt::format("injected {}", switch_name));
  return true;
}

void Say(std::string_view message) {
  std::fputs(fmt::format("fake-cuda: {}\n", message).c_str(), stderr);
}

void Trace(std::string_view call, std::initializer_list<TraceField> fields) {
  static FILE* const file = OpenTrace();
  if (file == nullptr) return;
  std::string line = "{\"call\":" + Json(call);
  for (const auto& [name, value] : fields) {
    line += fmt::format(",{}:{}", Json(name), std::visit([](auto v) { return Json(v); }, value));
  }
  std::fputs((line + "}\n").c_str(), file);
}

}  // namespace fake_cuda
