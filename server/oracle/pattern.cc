#include "server/oracle/pattern.h"

#include <algorithm>
#include <cstdlib>

namespace tensord::oracle {

Pattern Classify(const History& history, int width) {
  constexpr int kFewest = 8;
  const int size = history.size();
  if (size < kFewest) return Pattern::kUnknown;

  std::array<int, Roster::kMaxStep + 1> forward{};
  std::array<int, Roster::kMaxStep + 1> backward{};
  int adjacent = 0;
  int repeats = 0;
  for (int age = 0; age < size; ++age) {
    const Access& access = history.Ago(age);
    const int length = std::abs(access.step);
    if (length != 0) ++(access.step > 0 ? forward : backward)[length];
    adjacent += length == 1 || length == width;
    repeats += access.repeats;
  }
  // A stride that wraps around takes one step forward and another back.
  const int regular = std::ranges::max(forward) + std::ranges::max(backward);
  if (2 * adjacent > size) return Pattern::kSequential;
  if (2 * regular > size) return Pattern::kStrided;
  return 3 * repeats > size ? Pattern::kPointerChase : Pattern::kRandom;
}

}  // namespace tensord::oracle
