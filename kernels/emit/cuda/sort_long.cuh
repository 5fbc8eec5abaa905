// Skeleton::kSort and kArgSort, of rows of any length: a stable radix sort, with a round for each
// byte of the keys, lowest first. A block takes a piece of a row. One pass counts each piece's
// digits, a second adds the counts up along the row, and a third moves the keys.

using Key = Element;
constexpr int kWarps = kThreads / kWarp;
constexpr u32 kStep = kThreads * kOwn;
// A thread looks after each.
static_assert(kDigits == 1 << 8 && kDigits == kThreads);

// Even rounds move keys and positions to scratch memory. Odd ones, the last among them, move to the
// output what it is for.
struct Radix : Piecewise {
  DEVICE u32 DigitOf(Key key) const { return u8(key >> 8 * u32(round)); }
  DEVICE bool IsLast() const { return round + 1 == sizeof(Key); }

  // One for each piece.
  DEVICE Index* Counts(Index row, u32 digit) const {
    return Scratch<Index>() + (row * kDigits + digit) * pieces.value;
  }

  template <typename T>
  DEVICE T* Output(Index row) const {
    return static_cast<T*>(words[0].address) + row * row_length;
  }

  DEVICE Key* KeysAfter(u32 of_round, Index row) const {
    if (!kPositions && of_round % 2 == 1) return Output<Key>(row);
    return Scratch<Key>(keys_offset) + (of_round % 2 * outer.size() + row) * row_length;
  }

  DEVICE const Key* Keys(Index row) const {
    if (round > 0) return KeysAfter(round - 1, row);
    return static_cast<const Key*>(words[1].address) + Locate(1, row, 0);
  }

  DEVICE Index* PositionsAfter(u32 of_round, Index row) const {
    if (of_round % 2 == 1) return Output<Index>(row);
    return Scratch<Index>(positions_offset) + row * row_length;
  }

  DEVICE Index Position(Index row, Index place) const {
    return round > 0 ? PositionsAfter(round - 1, row)[place] : place;
  }

  u64 round;
  u64 keys_offset;
  u64 positions_offset;
};

// Where a thread's key `i` of a step is. A warp's are a run, so it meets them in order.
DEVICE Index PlaceOf(Index first, int i) {
  return first + (threadIdx.x / kWarp * kOwn + i) * kWarp + threadIdx.x % kWarp;
}

// Past the `end` are keys that stay last.
DEVICE void Load(const Key* from, Index first, Index end, Key (&keys)[kOwn]) {
  UNROLL for (int i = 0; i < kOwn; ++i) {
    keys[i] = PlaceOf(first, i) < end ? from[PlaceOf(first, i)] : ~Key(0);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) radix_count(const Radix a) {
  __shared__ Index counts[kDigits];
  const Team team(a);
  if (team.index >= a.outer.size()) return;
  const Index end = a.End(team.piece);
  counts[threadIdx.x] = 0;
  __syncthreads();
  ROLLED for (Index first = a.Begin(team.piece); first < end; first += kStep) {
    Key keys[kOwn];
    Load(a.Keys(team.index), first, end, keys);
    UNROLL for (int i = 0; i < kOwn; ++i) {
      if (PlaceOf(first, i) < end) atomicAdd(&counts[a.DigitOf(keys[i])], Index(1));
    }
  }
  __syncthreads();
  a.Counts(team.index, threadIdx.x)[team.piece] = counts[threadIdx.x];
}

// A team takes one digit of a row, and leaves its count up to the end of each piece.
extern "C" __global__ void __launch_bounds__(kThreads) radix_add_up(const Radix a) {
  const Index team = BlockIndex() * blockDim.y + threadIdx.y;
  if (team / kDigits >= a.outer.size()) return;
  Index* const counts = a.Counts(team / kDigits, team % kDigits);
  Count carry = Count::Start();
  ROLLED for (Index first = 0; first < a.pieces.value; first += blockDim.x) {
    const Index piece = first + threadIdx.x;
    const Index count = piece < a.pieces.value ? counts[piece] : 0;
    const Index before = CountBefore(count, carry);
    if (piece < a.pieces.value) counts[piece] = before + count;
  }
}

// How many of the warp's keys had this digit before this lane's. It adds them all to `counts`.
DEVICE u32 RankInWarp(u32 digit, u32* counts) {
  u32 peers = kWholeWarp;
  UNROLL for (u32 bit = 1; bit < kDigits; bit *= 2) {
    const u32 votes = __ballot_sync(kWholeWarp, digit & bit);
    peers &= digit & bit ? votes : ~votes;
  }
  const u32 earlier = __popc(peers & ((1U << threadIdx.x % kWarp) - 1));
  const u32 start = earlier == 0 ? atomicAdd(counts + digit, u32(__popc(peers))) : 0;
  return Shuffle(start, __ffs(peers) - 1) + earlier;
}

// A step's keys are put in order in shared memory, so that those of a digit are stored as one run.
extern "C" __global__ void __launch_bounds__(kThreads, 2) radix_move(const Radix a) {
  // By warp and digit: first how many keys there are, and then the slot of the first.
  __shared__ u32 runs[kWarps][kDigits];
  __shared__ Key sorted_keys[kStep];
  __shared__ Index sorted_positions[kPositions ? kStep : 1];
  // By digit: from a slot to a place in the row.
  __shared__ Index shifts[kDigits];
  const Team team(a);
  const Index row = team.index;
  if (row >= a.outer.size()) return;
  const Index end = a.End(team.piece);
  u32* const own_runs = runs[threadIdx.x / kWarp];

  // Where the next key with this thread's digit goes.
  const Index* const counts = a.Counts(row, threadIdx.x);
  Count of_row = Count::Start();
  Index next = team.piece > 0 ? counts[team.piece - 1] : 0;
  next += CountBefore(counts[a.pieces.value - 1], of_row);

  ROLLED for (Index first = a.Begin(team.piece); first < end; first += kStep) {
    Key keys[kOwn];
    Load(a.Keys(row), first, end, keys);
    UNROLL for (auto& of_warp : runs) of_warp[threadIdx.x] = 0;
    __syncthreads();
    u32 ranks[kOwn] = {};
    UNROLL for (int i = 0; i < kOwn; ++i) {
      const bool warp_has_keys = PlaceOf(first, i) - threadIdx.x % kWarp < end;
      if (warp_has_keys) ranks[i] = RankInWarp(a.DigitOf(keys[i]), own_runs);
    }
    __syncthreads();

    u32 count = 0;
    UNROLL for (const auto& of_warp : runs) count += of_warp[threadIdx.x];
    Count of_step = Count::Start();
    u32 start = CountBefore(count, of_step);
    shifts[threadIdx.x] = next - start;
    next += count;
    UNROLL for (auto& of_warp : runs) {
      const u32 length = of_warp[threadIdx.x];
      of_warp[threadIdx.x] = start;
      start += length;
    }
    __syncthreads();

    UNROLL for (int i = 0; i < kOwn; ++i) {
      if (PlaceOf(first, i) >= end) continue;
      const u32 slot = own_runs[a.DigitOf(keys[i])] + ranks[i];
      sorted_keys[slot] = keys[i];
      if constexpr (kPositions) sorted_positions[slot] = a.Position(row, PlaceOf(first, i));
    }
    __syncthreads();

    for (u32 slot = threadIdx.x; slot < Lesser<Index>(end - first, kStep); slot += kThreads) {
      const Key key = sorted_keys[slot];
      const Index place = shifts[a.DigitOf(key)] + slot;
      if (kPositions && a.IsLast()) {
        a.Output<i64>(row)[place] = sorted_positions[slot];
      } else {
        a.KeysAfter(a.round, row)[place] = key;
        if (kPositions) a.PositionsAfter(a.round, row)[place] = sorted_positions[slot];
      }
    }
  }
}
