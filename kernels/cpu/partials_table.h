#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

namespace tensord::kernels::cpu {

// For each task, the partials of a band of rows. No two tasks share a cache line.
class PartialsTable {
 public:
  PartialsTable(int64_t tasks, int64_t band)
      : band_(band), pitch_(2 * band + kCacheLine / sizeof(uint64_t)), words_(tasks * pitch_) {}

  Partials operator[](int64_t task) {
    return {&words_[task * pitch_], &words_[task * pitch_ + band_]};
  }

 private:
  int64_t band_;
  int64_t pitch_;
  std::vector<uint64_t> words_;
};

}  // namespace tensord::kernels::cpu
