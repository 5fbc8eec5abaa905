// Skeleton::kPooling.

// As ir::PoolingForm.
enum Form { kMax, kArgMax, kMean, kRoute, kSpread };
using Factor = Either<kIsHalf<Element>, f32, Element>;

// From `first` up to `end`.
struct Interval {
  Index first;
  Index end;
};

struct Slide {
  // The positions of the image that the window at `place` covers.
  DEVICE Interval Covered(Index place) const {
    const Index start = place * Index(stride.value);
    return {start - Lesser(start, Index(padding)),
            Lesser(start + Index(taps) - Index(padding), Index(image))};
  }

  // The places of the windows that cover `position`.
  DEVICE Interval Covering(Index position) const {
    Index end = position + Index(padding + stride.value);
    Index first = end - Lesser(end, Index(taps));
    stride.Peel(first);
    stride.Peel(end);
    return {first, Lesser(end, Index(places))};
  }

  u64 image;
  u64 places;
  u64 taps;
  Divisor stride;
  u64 padding;
  // The output's.
  Divisor side;
};

struct Pooling : Arguments {
  template <typename T>
  DEVICE T Read(int operand, Index plane, Index row, Index column) const {
    const i64(&own)[3] = operand_strides[operand];
    const Index at = plane * Index(own[0]) + row * Index(own[1]) + column * Index(own[2]);
    return static_cast<const T*>(words[1 + operand].address)[Offset(at)];
  }

  DEVICE f64 area() const { return f64(y.taps * x.taps); }

  // Of the output.
  u64 size;
  Slide y;
  Slide x;
  i64 operand_strides[kOperands][3];
};

// A team takes a window, and its threads take turns along the rows.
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

// A thread takes a position of the images, and adds up what its windows send there.
template <bool kRoutes>
DEVICE void Collect(const Pooling& a) {
  const Index at = Team(a).index;
  if (at >= a.size) return;
  Index plane = at;
  const Index x = a.x.side.Peel(plane);
  const Index y = a.y.side.Peel(plane);
  const Interval columns = a.x.Covering(x);
  const Interval rows = a.y.Covering(y);
  Factor total = 0;
  ROLLED for (Index i = rows.first; i < rows.end; ++i) {
    ROLLED for (Index j = columns.first; j < columns.end; ++j) {
      const Factor sent = Convert<Factor>(a.Read<Element>(0, plane, i, j));
      if constexpr (kRoutes) {
        if (Index(a.Read<i64>(1, plane, i, j)) == y * Index(a.x.image) + x) total += sent;
      } else {
        total += sent / Factor(a.area());
      }
    }
  }
  static_cast<Element*>(a.words[0].address)[at] = Convert<Element>(total);
}

// Unlike Sum it stays a double, so that float32 terms cannot overflow before the division.
struct Total {
  static DEVICE Total Start() { return {0}; }
  DEVICE void Absorb(f64 x, Index) { total += x; }
  DEVICE void Merge(Total other) { total += other.total; }
  DEVICE f64 Result() const { return total; }

  f64 total;
};

extern "C" __global__ void __launch_bounds__(kThreads) pool(const Pooling a) {
  if constexpr (kForm == kRoute || kForm == kSpread) {
    Collect<kForm == kRoute>(a);
  } else {
    Pool<Either<kForm == kMean, Total, Either<kForm == kMax, Max<Factor>, ArgMax<Factor>>>>(a);
  }
}
