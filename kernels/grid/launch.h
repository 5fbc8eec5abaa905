// A Job as the parameters of a launch. Unlike the rest of this directory, it is for the host alone.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/grid/job.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::grid {

struct Parameters {
  struct Operand {
    int64_t rows;
    int64_t words;
  };

  int64_t op;
  int64_t tasks;
  int64_t words;
  // Zeros for those that it lacks.
  Operand operands[kMostOperands];
};

// With no addresses or numbers yet.
inline Job OutlineOf(std::span<const int64_t> parameters) {
  const auto given = ir::FromParameters<Parameters>(parameters);
  Job job = {static_cast<Op>(given.op), static_cast<int>(given.tasks),
             static_cast<int>(given.words)};
  for (int i = 0; i < kMostOperands; ++i) {
    job.sources[i] = {0, static_cast<int>(given.operands[i].rows),
                      static_cast<int>(given.operands[i].words)};
  }
  return job;
}

}  // namespace tensord::kernels::grid
