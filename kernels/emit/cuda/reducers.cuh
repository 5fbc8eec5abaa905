// The reductions of ir/scalar.h. `Absorb` takes elements in rising position, and `Merge` takes the
// state of any others. A state has at most 16 bytes.

// Integers wrap. float32 adds up in double, so the order of the terms all but never shows.
template <typename T>
struct Sum {
  static DEVICE Sum Start() { return {0}; }
  DEVICE void Absorb(T x, Index) { total += x; }
  DEVICE void Merge(Sum other) { total += other.total; }
  DEVICE T Result() const { return T(total); }

  Either<kIsFloat<T>, f64, u64> total;
};

// float64 has nothing wider, so it carries the rounding error of each addition (Knuth's TwoSum).
template <>
struct Sum<f64> {
  static DEVICE Sum Start() { return {0, 0}; }

  DEVICE void Absorb(f64 x, Index) {
    const f64 next = total + x;
    const f64 part = next - total;
    error += (total - (next - part)) + (x - part);
    total = next;
  }

  DEVICE void Merge(Sum other) {
    Absorb(other.total, 0);
    error += other.error;
  }

  // An infinite sum leaves NaN as its error, and adding a zero could change the sign of another.
  DEVICE f64 Result() const {
    return error != 0 && Abs(error) < Highest<f64>() ? total + error : total;
  }

  f64 total;
  f64 error;
};

template <typename T>
struct Product {
  static DEVICE Product Start() { return {1}; }
  DEVICE void Absorb(T x, Index) { total *= x; }
  DEVICE void Merge(Product other) { total *= other.total; }
  DEVICE T Result() const { return T(total); }

  Either<kIsFloat<T>, f64, u64> total;
};

template <typename T, bool kGreatest>
struct Extreme {
  static DEVICE Extreme Start() { return {kGreatest ? Lowest<T>() : Highest<T>()}; }
  DEVICE void Absorb(T x, Index) { Merge({x}); }
  DEVICE void Merge(Extreme other) {
    best = kGreatest ? Maximum(best, other.best) : Minimum(best, other.best);
  }
  DEVICE T Result() const { return T(best); }

  Widened<T, 4> best;
};

// It starts at position 0, which is right if no element beats the starting value.
template <typename T, bool kGreatest>
struct ArgExtreme {
  // Of one size, so that no padding is copied about unwritten.
  using Place = Either<sizeof(T) == 8, u64, Index>;
  using Value = Widened<T, sizeof(Place)>;

  static DEVICE ArgExtreme Start() { return {Extreme<T, kGreatest>::Start().best, 0}; }
  static DEVICE bool Beats(Value x, Value y) { return !IsNan(y) && !(kGreatest ? x <= y : x >= y); }

  DEVICE void Absorb(T x, Index position) {
    if (Beats(x, best)) *this = {x, position};
  }

  DEVICE void Merge(ArgExtreme other) {
    if (other.where < where ? !Beats(best, other.best) : Beats(other.best, best)) *this = other;
  }

  DEVICE i64 Result() const { return where; }

  Value best;
  Place where;
};

template <typename T>
using Min = Extreme<T, false>;
template <typename T>
using Max = Extreme<T, true>;
template <typename T>
using ArgMin = ArgExtreme<T, false>;
template <typename T>
using ArgMax = ArgExtreme<T, true>;

// Of a tile that lies along one row.
template <typename State, typename T>
DEVICE void AbsorbTile(State& state, const Tile& tile, const Lanes<T>& values) {
  UNROLL for (int p = 0; p < kPackets; ++p) {
    const auto [outer, inner, count] = tile.sites[p];
    // A test for each element would cost more than absorbing it.
    if (count == kPacketLength) {
      UNROLL for (int i = 0; i < kPacketLength; ++i) {
        state.Absorb(values[p * kPacketLength + i], inner + i);
      }
    } else if (count > 0) {
      UNROLL for (int i = 0; i < kPacketLength - 1; ++i) {
        if (i < count) state.Absorb(values[p * kPacketLength + i], inner + i);
      }
    }
  }
}

// Each group of `width` lanes gets the merge of its states, with the same bits in every lane.
template <typename State>
DEVICE State MergeLanes(State state, int width) {
  UNROLL for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < width) state.Merge(ShuffleXor(state, distance));
  }
  return Shuffle(state, 0, width);
}

// The same for a team, which is a power of two of lanes or some whole warps. The whole block takes
// part, and what the team read before is ordered before what it writes after.
template <typename State>
DEVICE State MergeTeam(State state) {
  __shared__ State of_warp[kWarp];
  state = MergeLanes(state, Lesser<u32>(blockDim.x, kWarp));
  if (blockDim.x <= kWarp) {
    __syncwarp();
    return state;
  }
  const u32 warps = blockDim.x / kWarp;
  const u32 lane = threadIdx.x % kWarp;
  State* const of_team = of_warp + threadIdx.y * warps;
  if (lane == 0) of_team[threadIdx.x / kWarp] = state;
  __syncthreads();
  state = lane < warps ? of_team[lane] : State::Start();
  __syncthreads();
  return MergeLanes(state, kWarp);
}
