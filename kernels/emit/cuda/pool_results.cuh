// A team takes a window, and its threads take turns along the rows.

// Unlike Sum it stays a double, so that float32 terms cannot overflow before the division.
struct Total {
  static DEVICE Total Start() { return {0}; }
  DEVICE void Absorb(f64 x, Index) { total += x; }
  DEVICE void Merge(Total other) { total += other.total; }
  DEVICE f64 Result() const { return total; }

  f64 total;
};

template <typename State>
DEVICE void Pool(const Pooling& a) {
  const Index at = Team(a).index;
  Index plane = Lesser(at, Index(a.size) - 1);
  const Interval columns = a.x.Covered(a.x.side.Peel(plane));
  const Interval rows = a.y.Covered(a.y.side.Peel(plane));
  // Counted from here, since a state that nothing beats gives position 0.
  const Index corner = rows.first * Index(a.x.image) + columns.first;
  State state = State::Start();
  for (Index i = rows.first; i < rows.end; ++i) {
    for (Index j = columns.first + threadIdx.x; j < columns.end; j += blockDim.x) {
      state.Absorb(Convert<Factor>(a.Read<Element>(0, plane, i, j)),
                   i * Index(a.x.image) + j - corner);
    }
  }
  if (blockDim.x > 1) state = MergeTeam(state);
  if (at >= a.size || threadIdx.x > 0) return;
  if constexpr (kForm == kArgMax) {
    static_cast<i64*>(a.words[0].address)[at] = corner + state.Result();
  } else if constexpr (kForm == kMean) {
    static_cast<Element*>(a.words[0].address)[at] = Convert<Element>(state.Result() / a.area());
  } else {
    static_cast<Element*>(a.words[0].address)[at] = Convert<Element>(state.Result());
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) pool_results(const Pooling a) {
  Pool<Either<kForm == kMean, Total, Either<kForm == kMax, Max<Factor>, ArgMax<Factor>>>>(a);
}
