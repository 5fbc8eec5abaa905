#include "tests/fake_cuda/compiler/host_code.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>
#include <memory>
#include <regex>
#include <span>
#include <sstream>
#include <vector>

#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/base/violation.h"
#include "tests/fake_cuda/compiler/cache.h"

namespace fake_cuda {

extern const char* const kDeviceHeader;

namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// Returns what the command printed.
std::string Run(Words command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  std::array<int, 2> pipe;
  Require(pipe2(pipe.data(), O_CLOEXEC) == 0, CUDA_ERROR_OPERATING_SYSTEM, "cannot open a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDERR_FILENO);
  pid_t child = 0;
  int status = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe[1]);

  std::string output;
  std::array<char, 4096> piece;
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(pipe[0], piece.data(), piece.size()));
    if (size <= 0) break;
    output.append(piece.data(), size);
  }
  close(pipe[0]);
  if (status == 0) TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  Require(status == 0, CUDA_ERROR_INVALID_IMAGE,
          "{} failed; device/prelude.h may lack something that the kernel uses\n{}", command[0],
          output);
  return output;
}

// The sanitizers' calls go to hooks.cc under other names, which a real runtime cannot capture.
std::string HookFlag() {
  std::string flag = "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset";
  flag += ",--wrap=__tsan_init,--wrap=__tsan_read_range,--wrap=__tsan_write_range";
  for (const char* access : {"read", "write", "volatile_read", "volatile_write"}) {
    for (const int bytes : {1, 2, 4, 8, 16}) {
      flag += fmt::format(",--wrap=__tsan_{}{}", access, bytes);
    }
  }
  for (const char* check :
       {"type_mismatch_v1", "out_of_bounds", "shift_out_of_bounds", "add_overflow", "sub_overflow",
        "mul_overflow", "negate_overflow", "divrem_overflow", "float_cast_overflow"}) {
    flag += fmt::format(",--wrap=__ubsan_handle_{}_abort", check);
  }
  return flag;
}

Words CompileCommand(const Image& image) {
  Words command = {FAKE_CUDA_GXX, "-std=c++20", "-O1", "-g1", "-w", "-pipe"};
  const auto add = [&](const Words& more) {
    command.insert(command.end(), more.begin(), more.end());
  };
  add({"-fsanitize=thread,alignment,bounds,shift-exponent",
       "-fsanitize=signed-integer-overflow,integer-divide-by-zero,float-cast-overflow",
       "-fno-sanitize-recover=all", "--param=tsan-distinguish-volatile=1",
       "--param=tsan-instrument-func-entry-exit=0"});
  add({"-fno-exceptions", "-fno-math-errno", "-fno-stack-protector", "-fvisibility=hidden", "-fPIC",
       "-fno-plt"});
  add(image.fuses_multiply_add ? Words{"-mfma", "-ffp-contract=fast", "-fexpensive-optimizations"}
                               : Words{"-ffp-contract=off"});
  add({"-shared", "-nostdlib", "-fno-use-linker-plugin", "-Wl,-z,noseparate-code", HookFlag()});
  return command;
}

std::string HostSource(const Image& image) {
  std::string source = image.source;
  if (source.find("extern __shared__") != std::string::npos) {
    const std::regex dynamic(R"(extern __shared__ (?:__align__\(\d+\) )?([^;\[]+) (\w+)\[\];)");
    source = std::regex_replace(source, dynamic, "$1* $2 = ($1*)fake_cuda::DynamicShared();");
  }
  for (const auto& entry : image.entries)
    source += fmt::format("\nFAKE_CUDA_ENTRY({})", entry.name);
  return source + '\n';
}

fs::path Stored(std::string_view text, std::string_view extension) {
  return Cached(text, extension, [&](const fs::path& path) { WriteFile(path, text); });
}

fs::path Build(const Image& image) {
  const std::string source = HostSource(image);
  Words command = CompileCommand(image);
  const std::string key = fmt::format("{}\n{}{}", fmt::join(command, " "), kDeviceHeader, source);
  return Cached(key, ".so", [&](const fs::path& path) {
    command.insert(command.end(), {"-include", Stored(kDeviceHeader, ".h"), "-xc++",
                                   Stored(source, ".cu"), "-xnone", settings().driver, "-o", path});
    Run(command);
  });
}

}  // namespace

HostCode& HostCode::Load(const Image& image) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<fs::path, std::unique_ptr<HostCode>>;
  const fs::path path = Build(image);
  const std::lock_guard lock(mutex);
  auto& code = loaded[path];
  if (code == nullptr) code.reset(new HostCode(path));
  return *code;
}

HostCode::HostCode(fs::path path)
    : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) throw Violation(CUDA_ERROR_INVALID_IMAGE, "{}", dlerror());
  link_map* map = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, &map);
  whole_ = Range::Of(map->l_addr, 1);

  const std::string file = ReadFile(path_);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file.data());
  const auto* sections = reinterpret_cast<const Elf64_Shdr*>(&file[header.e_shoff]);
  for (const Elf64_Shdr& section : std::span(sections, header.e_shnum)) {
    const Range range = Range::Of(map->l_addr + section.sh_addr, section.sh_size);
    if ((section.sh_flags & SHF_ALLOC) != 0) whole_.Cover(range);
    if (section.sh_type == SHT_NOBITS) shared_ = range;
  }
}

const Entry& HostCode::entry(const std::string& name) const {
  return *static_cast<const Entry*>(dlsym(handle_, ("fake_cuda_entry_" + name).c_str()));
}

std::string HostCode::Locate(const void* return_address) const {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(return_address) - 1 - whole_.begin;
  std::istringstream places(
      Run({FAKE_CUDA_ADDR2LINE, "--inlines", "-e", path_, fmt::format("{:#x}", offset)}));
  for (std::string place; std::getline(places, place);) {
    if (place.find(".cu:") != std::string::npos) return place;
  }
  return path_;
}

}  // namespace fake_cuda
