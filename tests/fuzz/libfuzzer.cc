// FUZZ_TARGET=NAME fuzz [FLAGS] CORPUS. With no target, it lists them.
#include <fmt/format.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "tests/fuzz/targets.h"

namespace {

tensord::fuzz::Target target;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's own.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const char* name = std::getenv("FUZZ_TARGET");
  for (const tensord::fuzz::Target& one : tensord::fuzz::AllTargets()) {
    if (name == nullptr) fmt::print("{}\n", one.name);
    if (name != nullptr && one.name == name) target = one;
  }
  if (target.run == nullptr) std::exit(name == nullptr ? EXIT_SUCCESS : EXIT_FAILURE);
  for (int number = 0; const std::string& seed : target.seeds()) {
    std::ofstream(fmt::format("{}/seed-{}", (*argv)[*argc - 1], number++)) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target.run({data, data + size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::mt19937_64 random(seed);
  if (target.mutate == nullptr || random() % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  return target.mutate({data, data + size}, random).copy(reinterpret_cast<char*>(data), most);
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
