// How a test steers and watches the stand-in. README.md lists the names. All are thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>

namespace fake_cuda {

struct Settings {
  int64_t seed;
  int64_t devices;
  int64_t driver_version;
  int64_t arch;
  int64_t multiprocessors;
  int64_t memory_bytes;
  bool host_pools;
  std::filesystem::path cache;
  std::filesystem::path control;
  // Where libcuda.so.1 was loaded from.
  std::filesystem::path driver;
};

const Settings& settings();

bool IsOn(std::string_view switch_name);
// Like IsOn, and says so on stderr. If the switch holds a number, that is its probability. One with
// "-once" after the name counts too, and is then switched off.
bool Injects(std::string_view switch_name);

void Say(std::string_view message);

struct TraceField {
  std::string_view name;
  std::variant<int64_t, bool, std::string_view> value;
};
void Trace(std::string_view call, std::initializer_list<TraceField> fields);

}  // namespace fake_cuda
