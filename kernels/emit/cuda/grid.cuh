// The jobs of one launch, whose tasks are numbered through. A block is one warp. The first blocks
// each own a slot of the scratch memory, and take the tasks that need one. The others take the
// rest.

namespace tensord::kernels::grid {

// As divide_grid.cc writes it.
struct Agenda {
  struct Task {
    const Job& job;
    int number;
  };

  DEVICE Task At(i64 index) const {
    int job = 0;
    UNROLL for (int step = kWarp; step > 0; step /= 2) {
      if (job + step < kMostJobs && starts[job + step] <= index) job += step;
    }
    return {jobs[job], int(index - starts[job])};
  }

  DEVICE bool NeedsSlot(i64 index) const {
    if (index >= doubtful_tasks) return false;
    const auto [job, number] = At(index);
    if (job.Scores()) return true;
    const Item first = job.sources[0].At(number);
    const int others = SurveyedOperands(job.op) > 1 ? job.sources[1].At(number).count : 0;
    return ScratchWordsOfOp(job.op, first.area(), Greatest(first.count, others)) > shared_words;
  }

  u32* scratch;
  i64 slots;
  i64 slot_words;
  i64 shared_words;
  i64 tasks;
  // No later one needs a slot.
  i64 doubtful_tasks;
  i64 starts[kMostJobs];
  Job jobs[kMostJobs];
};

DEVICE void RunAgenda(const Agenda& agenda) {
  const bool has_slot = blockIdx.x < agenda.slots;
  u32* const slot = has_slot ? agenda.scratch + blockIdx.x * agenda.slot_words : nullptr;
  const i64 stride = has_slot ? agenda.slots : gridDim.x - agenda.slots;
  const i64 end = has_slot ? agenda.doubtful_tasks : agenda.tasks;
  // Each lane looks at one task, and then the warp runs those that are for it.
  for (i64 base = blockIdx.x - (has_slot ? 0 : agenda.slots); base < end; base += kWarp * stride) {
    const i64 index = base + Lane() * stride;
    u32 taken = Ballot(index < end && agenda.NeedsSlot(index) == has_slot);
    for (; taken != 0; taken &= taken - 1) {
      const auto [job, number] = agenda.At(base + (__ffs(taken) - 1) * stride);
      WarpTeam team(int(agenda.shared_words), slot + RegisterWords(job));
      RunTask(team, job, number, reinterpret_cast<int*>(slot));
    }
  }
}

}  // namespace tensord::kernels::grid

// Left to itself, the compiler spills registers to fit more blocks than shared memory often can.
extern "C" __global__ void __launch_bounds__(kWarp, 16)
    grid(const __grid_constant__ tensord::kernels::grid::Agenda agenda) {
  RunAgenda(agenda);
}
