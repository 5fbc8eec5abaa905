// When buffers will be read next, which decides the order in which they leave a full accelerator.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>

namespace tensord::runtime {

// A step of some run of a plan. A step past the plan's last stands for a next run.
struct Appointment {
  static constexpr int kStepBits = 26;

  uint64_t run : 64 - kStepBits = 0;
  uint64_t step : kStepBits = 0;
};

// The future as one run of a plan knows it, along with the runs that have called it.
class Outlook {
 public:
  // Of a buffer that none of them knows.
  static constexpr int64_t kUnknown = std::numeric_limits<int64_t>::max() / 2;

  Outlook(int64_t steps, bool loops, const Outlook* caller)
      : steps_(steps), repeats_(loops || (caller && caller->repeats_)), caller_(caller) {}

  Appointment At(int64_t step) const { return {run_, static_cast<uint64_t>(step)}; }

  // Greater for what is needed later. Within this run, it is the step.
  int64_t Rank(Appointment appointment) const {
    int64_t depth = 0;
    for (const Outlook* one = this; one != nullptr; one = one->caller_, ++depth) {
      if (one->run_ == appointment.run) return (depth << Appointment::kStepBits) + appointment.step;
    }
    return kUnknown;
  }

  // The greatest rank of what it may read again.
  int64_t horizon() const { return (repeats_ ? 1 << Appointment::kStepBits : steps_) - 1; }

 private:
  static inline std::atomic<uint64_t> runs_ = 0;

  const uint64_t run_ = runs_++ % ((uint64_t{1} << (64 - Appointment::kStepBits)) - 1) + 1;
  const int64_t steps_;
  const bool repeats_;
  const Outlook* const caller_;
};

}  // namespace tensord::runtime
