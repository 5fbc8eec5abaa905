#pragma once

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/cpu/circuit/schedule.h"
#include "kernels/cpu/crew.h"
#include "kernels/cpu/range.h"

namespace tensord::kernels::cpu {

// One task of a CircuitSchedule, in a workspace that is its own while it lasts.
class CircuitTask {
 public:
  CircuitTask(const CircuitSchedule& schedule, int64_t task, uint32_t* workspace, Crew& crew);

  // These take all the packed grids.
  void Load(const uint32_t* state);
  void Store(uint32_t* state) const;

  // `number` counts from the start of the whole run. False if the crew gave up on the way.
  bool Step(uint64_t key, uint64_t number);

 private:
  uint32_t* At(Area area, int64_t channel = 0) const {
    return areas_[static_cast<int>(area)] + channel * schedule_.plane;
  }
  // Visits each run of rows that lie together in the grids, from `reach` before the task's own to
  // as many after. It gives their first row in a plane, and their rows across the batch.
  void ForEachRun(int64_t reach, absl::FunctionRef<void(int64_t, Range)> visit) const;
  void WrapGrids();
  bool Compute(int64_t begin, int64_t end);

  const CircuitSchedule& schedule_;
  Crew& crew_;
  const ir::Cells& cells_;
  const int64_t words_;
  const Range grids_;
  const Range rows_;
  // The rows that a grid has in a plane.
  const int64_t pitch_;
  // How many of those, at each end, the steps so far have spoilt.
  int64_t spoilt_ = 0;
  // Words times tables, since the crew was last asked whether to go on.
  int64_t work_ = 0;
  std::array<uint32_t*, kAreas> areas_ = {};
};

}  // namespace tensord::kernels::cpu
