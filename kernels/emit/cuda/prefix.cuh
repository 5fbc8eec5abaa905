// Merging each thread's state with those of the threads before it. Only neighbouring runs ever
// merge, the earlier first. No block waits for another: what goes between them takes a pass.

template <typename State>
DEVICE State Joined(State earlier, const State& later) {
  earlier.Merge(later);
  return earlier;
}

// States side by side, whose shuffles are in flight together.
template <typename State, int kCount>
struct alignas(kCount * sizeof(State) % 16 == 0 ? 16 : alignof(State)) Several {
  static DEVICE Several Start() {
    Several several;
    UNROLL for (State& state : several.at) state = State::Start();
    return several;
  }

  DEVICE void Merge(const Several& other) {
    UNROLL for (int i = 0; i < kCount; ++i) at[i].Merge(other.at[i]);
  }

  State at[kCount];
};

template <typename State>
struct Prefix {
  State before;
  State total;
};

// Over every `stride`th lane of each group of `width`. Both are powers of two.
template <typename State>
DEVICE Prefix<State> ScanLanes(State state, u32 stride, u32 width) {
  const u32 lane = (threadIdx.y * blockDim.x + threadIdx.x) & (width - 1);
  ROLLED for (u32 distance = stride; distance < width; distance *= 2) {
    const State earlier = Shuffle(state, lane - distance, width);
    if (lane >= distance) state = Joined(earlier, state);
  }
  Prefix<State> prefix = {Shuffle(state, lane - stride, width),
                          Shuffle(state, lane | (width - stride), width)};
  if (lane < stride) prefix.before = State::Start();
  return prefix;
}

// Over a team, whose width is a power of two: first every thread's state 0, then every state 1, and
// so on. It returns what goes before each, `carry` included, and adds them all to `carry`. The
// whole block takes part.
template <typename State, int kCount>
DEVICE Several<State, kCount> ScanTeam(const Several<State, kCount>& states, State& carry) {
  Prefix<Several<State, kCount>> in_warp = ScanLanes(states, 1, Lesser<u32>(blockDim.x, kWarp));
  State(&before)[kCount] = in_warp.before.at;
  if (blockDim.x <= kWarp) {
    UNROLL for (int i = 0; i < kCount; ++i) {
      before[i] = Joined(carry, before[i]);
      carry.Merge(in_warp.total.at[i]);
    }
    return in_warp.before;
  }

  static_assert(kCount * kThreads / kWarp <= kWarp);
  __shared__ State of_warp[kWarp];
  const u32 warps = blockDim.x / kWarp;
  const u32 warp = threadIdx.x / kWarp;
  const u32 lane = threadIdx.x % kWarp;
  State* const of_team = of_warp + threadIdx.y * warps * kCount;
  UNROLL for (int i = 0; i < kCount; ++i) {
    if (lane == 0) of_team[i * warps + warp] = in_warp.total.at[i];
  }
  __syncthreads();
  const State total = lane < warps * kCount ? of_team[lane] : State::Start();
  __syncthreads();
  const Prefix<State> in_team = ScanLanes(total, 1, kWarp);
  const State start = Joined(carry, in_team.before);
  UNROLL for (int i = 0; i < kCount; ++i) {
    before[i] = Joined(Shuffle(start, i * warps + warp), before[i]);
  }
  carry.Merge(in_team.total);
  return in_warp.before;
}

struct Count {
  static DEVICE Count Start() { return {0}; }
  DEVICE void Merge(Count other) { value += other.value; }

  Index value;
};

// ScanTeam, of one number for each thread.
DEVICE Index CountBefore(Index mine, Count& carry) {
  return ScanTeam(Several<Count, 1>{{{mine}}}, carry).at[0].value;
}

// A launch that cuts its rows into pieces.
struct Piecewise : Arguments {
  DEVICE Index Begin(Index piece) const { return piece * Index(piece_length); }
  DEVICE Index End(Index piece) const { return Lesser(Begin(piece + 1), Index(row_length)); }

  u64 row_length;
  // A whole number of a block's steps.
  u64 piece_length;
};
