// The targets on seeded changes to their seeds, with any compiler and no feedback from coverage.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "tests/fuzz/targets.h"

namespace tensord::fuzz {
namespace {

constexpr int kInputsPerTarget = 3000;

std::string MutateBytes(const std::string& input, std::mt19937_64& random) {
  constexpr std::string_view kTelling = "0123456789-.,:\"'[]{}()\n \\e";
  std::string bytes = input;
  const size_t at = random() % (bytes.size() + 1);
  const size_t length = random() % 9;
  const char byte =
      random() % 2 == 0 ? kTelling[random() % kTelling.size()] : static_cast<char>(random());
  if (random() % 3 == 0) return bytes.replace(at, 1, 1, byte);
  if (random() % 2 == 0) return bytes.erase(at, length);
  return bytes.insert(at, random() % 2 == 0 ? std::string(length, byte)
                                            : input.substr(random() % (at + 1), length));
}

// False if it refuses most of its seeds, and so would test little.
bool RunShort(const Target& target) {
  std::mt19937_64 random(1);
  std::vector<std::string> inputs = target.seeds();
  const auto seeds = std::ssize(inputs);
  const auto good_seeds = std::ranges::count_if(inputs, target.run);
  for (int i = 0; i < kInputsPerTarget; ++i) {
    const std::string& parent = inputs[random() % inputs.size()];
    std::string input = (target.mutate != nullptr ? target.mutate : MutateBytes)(parent, random);
    if (target.run(input)) inputs.push_back(std::move(input));
  }
  fmt::print("{}: accepted {} of {} seeds, and {} of {} changes\n", target.name, good_seeds, seeds,
             std::ssize(inputs) - seeds, kInputsPerTarget);
  return 2 * good_seeds > seeds;
}

}  // namespace
}  // namespace tensord::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): one is a finding.
int main() {
  int failures = 0;
  for (const auto& target : tensord::fuzz::AllTargets())
    failures += tensord::fuzz::RunShort(target) ? 0 : 1;
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
