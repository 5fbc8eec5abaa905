#include <algorithm>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

constexpr int32_t kNoStep = -1;

// A plan mostly runs again: as a loop's body, or as a client's next batch. An input is then read
// where it was this time, and a result about where it was last used.
void NoteReads(Plan& plan, BufferId input_count) {
  const auto count = static_cast<int32_t>(plan.steps.size());
  std::vector<int32_t> first(plan.buffer_count, kNoStep);
  for (int32_t position = count; position-- > 0;) {
    for (const BufferId buffer : plan.steps[position].reads) first[buffer] = position;
  }
  std::vector<int32_t> next(plan.buffer_count, kNoStep);
  for (int32_t position = count; position-- > 0;) {
    Step& step = plan.steps[position];
    for (const BufferId buffer : step.reads) {
      const int32_t again = count + (buffer < input_count ? first[buffer] : position);
      step.next_reads.push_back(next[buffer] != kNoStep ? next[buffer] : again);
      next[buffer] = position;
    }
    for (BufferId output = step.output; output < step.output_end(); ++output) {
      if (first[output] == kNoStep) first[output] = count + position;
    }
  }
  for (BufferId buffer = 0; buffer < plan.buffer_count; ++buffer) {
    plan.buffers[buffer].first_read = first[buffer] != kNoStep ? first[buffer] : 2 * count;
  }
}

int64_t PeakBytes(const Plan& plan, BufferId input_count) {
  // In floating point, since a plan may ask for more than an integer holds.
  const auto bytes = [&](BufferId id) { return static_cast<double>(plan.buffers[id].bytes); };
  double live = 0;
  for (BufferId input = 0; input < input_count; ++input) live += bytes(input);
  double peak = live;
  for (const Step& step : plan.steps) {
    for (BufferId output = step.output; output < step.output_end(); ++output) live += bytes(output);
    if (step.donors.empty()) peak = std::max(peak, live);
    for (const BufferId freed : step.frees) {
      if (freed >= input_count || std::ranges::count(step.donors, freed) > 0) live -= bytes(freed);
    }
  }
  return static_cast<int64_t>(std::min(peak, 0x1p62));
}

}  // namespace

void Forecast(Plan& plan, BufferId input_count) {
  NoteReads(plan, input_count);
  plan.peak_bytes = PeakBytes(plan, input_count);
}

}  // namespace tensord::plan
