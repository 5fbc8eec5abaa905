#include <algorithm>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

// Elements that are written too soon for cancelling to matter.
constexpr int64_t kBriefUpdate = 1 << 24;

// Whether the step reads `buffer` only at the element that it is about to write, if it writes
// there.
bool CanOverwrite(const Step& step, BufferId buffer) {
  const auto reads = [&](const View& view) {
    return view.source == ir::Source::kBuffer && view.slot == buffer;
  };
  if (step.base) {
    // One that would read its base elsewhere was given a staged value. In place it cannot be
    // cancelled, which rules out a scatter that writes the same elements over and over.
    return buffer == step.base->view.slot &&
           std::ranges::all_of(step.launches, [&](const Launch& launch) {
             return ir::ElementCount(launch.shape) <= std::max(step.type.size(), kBriefUpdate);
           });
  }
  if (step.launches.size() != 1) return false;
  const Launch& launch = step.launches[0];
  const ir::Kernel& kernel = launch.kernel;
  if (kernel.program.empty() || kernel.program.back().per_row) return false;
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    View in_place = launch.output;
    in_place.slot = buffer;
    const bool same_size = SizeOf(kernel.operands[i].dtype) == SizeOf(step.type.dtype);
    if (reads(launch.operands[i]) && !(launch.operands[i] == in_place && same_size)) return false;
  }
  return true;
}

}  // namespace

void AssignBuffers(Plan& plan, std::span<const Result> results, BufferId input_count,
                   bool optimize) {
  std::vector<bool> needed_later(plan.buffer_count);
  std::vector<bool> may_overwrite(plan.buffer_count, optimize);
  for (size_t i = 0; i < results.size(); ++i) {
    needed_later[plan.results[i].slot] = true;
    if (results[i].in_place) may_overwrite[plan.results[i].slot] = true;
  }
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    for (BufferId output = step->output; output < step->output_end(); ++output) {
      if (!needed_later[output]) step->frees.push_back(output);
    }
    for (const BufferId buffer : step->reads) {
      if (needed_later[buffer]) continue;
      needed_later[buffer] = true;
      step->frees.push_back(buffer);
      if (may_overwrite[step->output] && CanOverwrite(*step, buffer))
        step->donors.push_back(buffer);
    }
  }
  for (BufferId input = 0; input < input_count; ++input) {
    if (!needed_later[input]) plan.unused_inputs.push_back(input);
  }
}

}  // namespace tensord::plan
