#pragma once

#include <atomic>
#include <cstdint>

#include "tensord/tensor.h"

namespace tensord::client {

// Gives a session's random ops their seeds, by SplitMix64. The Python SDK's gives the same, so a
// checkpoint's state serves either. Thread-safe.
class Generator {
 public:
  void Seed(uint64_t seed) { state = Scramble(seed); }
  uint64_t Next() { return Scramble(state.fetch_add(0x9e3779b97f4a7c15)); }

  std::atomic<uint64_t> state = RandomSeed();

 private:
  static uint64_t Scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
};

}  // namespace tensord::client
