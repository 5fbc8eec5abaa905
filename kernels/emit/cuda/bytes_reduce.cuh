// A range has `helpers` teams, whose threads take its chunks in turn. If they are several, a second
// pass merges their states.

constexpr int kChunkTerms = kChunk / sizeof(Term);

DEVICE State Fold(const Ranges& a, const bytes::Range& range, Int helper) {
  const Int step = a.helpers * blockDim.x * kChunkTerms;
  State state = State::Start();
  ROLLED for (Int at = (helper * blockDim.x + threadIdx.x) * kChunkTerms; at < range.count;
              at += step) {
    const Chunk chunk =
        Fetch(a.buffer(0), a.job.sizes[0], range.offsets[0] + at * Int(sizeof(Term))).Join();
    const int count = Lesser<Int>(range.count - at, kChunkTerms);
    UNROLL for (int i = 0; i < kChunkTerms; ++i) {
      if (i < count) state.Absorb(Convert<Reduced>(chunk.At<Term>(i)), 0);
    }
  }
  return state;
}

// The whole block takes part in a merge, so its teams go round together.
template <typename Visitor>
DEVICE void MergeEach(Int tasks, Visitor fold, Reduced* results, State* states) {
  for (Int task = TeamIndex(); task - threadIdx.y < tasks; task += TeamCount()) {
    const State state = MergeTeam(task < tasks ? fold(task) : State::Start());
    if (task >= tasks || threadIdx.x != 0) continue;
    if (states != nullptr) {
      states[task] = state;
    } else {
      results[task] = state.Result();
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) bytes_reduce(const Ranges a) {
  const auto fold = [&](Int task) {
    const bytes::Range range = a[task / a.helpers];
    const bytes::Fault fault = bytes::Check(a.job, range);
    if (threadIdx.x == 0) a.Fail(fault.Report());
    return fault ? State::Start() : Fold(a, range, task % a.helpers);
  };
  MergeEach(a.job.ranges * a.helpers, fold, reinterpret_cast<Reduced*>(a.output),
            a.helpers > 1 ? reinterpret_cast<State*>(a.scratch) : nullptr);
}

extern "C" __global__ void __launch_bounds__(kThreads) bytes_reduce_states(const Ranges a) {
  const auto fold = [&](Int index) {
    State state = State::Start();
    for (Int i = threadIdx.x; i < a.helpers; i += blockDim.x) {
      state.Merge(reinterpret_cast<const State*>(a.scratch)[index * a.helpers + i]);
    }
    return state;
  };
  MergeEach(a.job.ranges, fold, reinterpret_cast<Reduced*>(a.output), nullptr);
}
