// A convolution whose groups have too few channels to fill a tile, as a depthwise one's do. A
// thread has kOwnLines sums, which share what they load of the other operand.

struct Direct : Correlation {
  // How many sets of kOwnLines the rows of a phase make, or the taps of a filter.
  Divisor bands;
};

// A thread takes some elements of the target, one below another.
DEVICE void FindTarget(const Direct& a) {
  Index index = BlockIndex();
  Windows windows(a, index);
  index = index * blockDim.x + threadIdx.x;
  const Index column = a.x.most_places.Peel(index);
  const Index first_row = a.bands.Peel(index) * kOwnLines;
  const Index channel = a.outputs.Peel(index);
  windows.group = a.groups.Peel(index);
  Spot own[kOwnLines];
  UNROLL for (int i = 0; i < kOwnLines; ++i) own[i] = windows.Window(index, first_row + i, column);
  if (!own[0].exists()) return;

  Factor sums[kOwnLines] = {};
  ROLLED for (Index input = 0; input < Index(a.inputs.value); ++input) {
    ROLLED for (Index y = 0; y < windows.y.taps; ++y) {
      ROLLED for (Index x = 0; x < windows.x.taps; ++x) {
        const Spot tap = windows.Tap(input, y, x);
        const Factor weight = Convert<Factor>(a.ReadRight(channel, tap));
        UNROLL for (int i = 0; i < kOwnLines; ++i) {
          sums[i] = fma(Convert<Factor>(a.ReadSource(own[i], tap)), weight, sums[i]);
        }
      }
    }
  }
  UNROLL for (int i = 0; i < kOwnLines; ++i) {
    if (own[i].exists()) a.Store(0, channel, own[i], sums[i]);
  }
}

// A warp takes a piece of the sums for some taps of one filter.
DEVICE void FindFilters(const Direct& a) {
  Team team(a);
  Index only_phase = 0;
  Windows windows(a, only_phase);
  const Index first_tap = a.bands.Peel(team.index) * kOwnLines;
  const Index channel = a.outputs.Peel(team.index);
  windows.group = team.index;
  if (windows.group >= a.groups.value) return;
  // Each of the first lanes finds one tap, and in the end stores its sum.
  const Spot tap = windows.Tap(first_tap + threadIdx.x);
  Spot taps[kOwnLines];
  UNROLL for (int i = 0; i < kOwnLines; ++i) taps[i] = Shuffle(tap, i);

  const Index begin = team.piece * Index(a.piece_length);
  const Index end = Lesser(begin + Index(a.piece_length), windows.window_count());
  Factor sums[kOwnLines] = {};
  ROLLED for (Index at = begin + threadIdx.x; at < end; at += kWarp) {
    const Spot window = windows.Window(at);
    const Factor factor = Convert<Factor>(a.ReadRight(channel, window));
    UNROLL for (int i = 0; i < kOwnLines; ++i) {
      sums[i] = fma(Convert<Factor>(a.ReadSource(window, taps[i])), factor, sums[i]);
    }
  }
  Factor sum = 0;
  UNROLL for (int i = 0; i < kOwnLines; ++i) {
    UNROLL for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      sums[i] += Shuffle(sums[i], threadIdx.x ^ distance);
    }
    if (threadIdx.x == i) sum = sums[i];
  }
  if (threadIdx.x < kOwnLines && tap.exists()) a.Store(team.piece, channel, tap, sum);
}

extern "C" __global__ void __launch_bounds__(kThreads) convolve_direct(const Direct a) {
  kFindsFilters ? FindFilters(a) : FindTarget(a);
}
