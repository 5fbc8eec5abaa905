#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/bytes/checks.h"
#include "kernels/cpu/crew.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

// Memory takes about ten microseconds for so many bytes. Less is not worth another thread.
inline constexpr int64_t kTaskBytes = 256 << 10;

// A launch of a byte kernel.
class Ranges {
 public:
  Ranges(const LaunchArgs& args, Crew& crew);

  bytes::Range operator[](int64_t index) const {
    return {{amounts_[0][index], amounts_[1][index]}, amounts_[2][index]};
  }
  // In the first buffer, or in the second.
  const std::byte* At(int side, int64_t offset) const { return buffers_[side] + offset; }
  std::byte* output() const { return output_; }

  // Any thread may call this.
  void Fail(bytes::Word report) const;

  // Shares out the ranges, with an element of the output for each. `read` gets those that pass
  // their check, and says how many bytes it looked at.
  void ReadEach(absl::FunctionRef<int64_t(const bytes::Range&, std::byte* result)> read,
                int result_bytes) const;

  const bytes::Job job;
  const LaunchArgs& args;
  Crew& crew;

 private:
  struct Amounts {
    explicit Amounts(const Argument& argument);
    int64_t operator[](int64_t index) const { return first[index * stride]; }

    const int64_t* first;
    int64_t stride;
  };

  Amounts amounts_[3];
  const std::byte* buffers_[2];
  std::byte* output_;
};

// One for each kind of form.
void WriteRanges(const Ranges& ranges);
void SearchRanges(const Ranges& ranges);
void ReduceRanges(const Ranges& ranges);

// What WriteRanges needs for itself.
int64_t WriteScratchBytes(const bytes::Job& job);

}  // namespace tensord::kernels::cpu
