// A convolution as a matrix product, whose left operand is gathered from the source as it goes to
// shared memory. A block takes some lines, some of the target's channels and a piece of the depth.
// For the target the lines are windows and the depth is taps; for the filters it is the reverse.

constexpr int kOwners = 16;
static_assert(kOwners * kOwners == kThreads);
constexpr int kLines = kOwners * kOwnLines;
constexpr int kChannels = kOwners * kOwnChannels;
constexpr int kSumWords = kOwnLines * kOwnChannels * sizeof(Factor) / 4;
// How much of the depth goes through shared memory at a time.
constexpr int kStep = kSumWords >= 64 ? 8 : 16;

struct Tiles : Correlation {
  Divisor channel_tiles;
  Divisor line_tiles;
};

// One step of an operand. A thread reads its kOwn slots in strips, each with one instruction.
template <int kOwn>
struct Panel {
  static constexpr int kStrip = kOwn < 4 ? kOwn : 4;
  static constexpr int kFetches = kOwners * kOwn * kStep / kThreads;

  struct alignas(kStrip * sizeof(Factor)) Strip {
    Factor at[kStrip];
  };

  static DEVICE u32 SlotOf(u32 owner, int own) {
    return (own / kStrip * kOwners + owner) * kStrip + own % kStrip;
  }

  DEVICE void Put(u32 depth, u32 slot, Element x) { slots[depth][slot] = Convert<Factor>(x); }

  DEVICE void Get(int depth, u32 owner, Factor (&own)[kOwn]) const {
    UNROLL for (int first = 0; first < kOwn; first += kStrip) {
      const Strip strip = reinterpret_cast<const Strip&>(slots[depth][SlotOf(owner, first)]);
      UNROLL for (int i = 0; i < kStrip; ++i) own[first + i] = strip.at[i];
    }
  }

  // One strip of padding spreads the stores of a transposing copy over the banks.
  alignas(Strip) Factor slots[kStep][kOwners * kOwn + kStrip];
};
using LeftPanel = Panel<kOwnLines>;
using RightPanel = Panel<kOwnChannels>;

// A strip's lines are kOwners apart, so that neighbouring threads store neighbouring results.
DEVICE u32 LineInSlot(u32 slot) {
  constexpr int kStrip = LeftPanel::kStrip;
  return slot / (kStrip * kOwners) * (kStrip * kOwners) + slot % kStrip * kOwners +
         slot / kStrip % kOwners;
}

// What a thread fetches for a panel. Neighbouring threads take what is likely near in memory.
struct Cell {
  static DEVICE Cell AlongDepth(int fetch) {
    return {threadIdx.x % kStep, threadIdx.x / kStep + fetch * (kThreads / kStep)};
  }
  static DEVICE Cell OfLeft(int fetch) {
    if (kFindsFilters) return AlongDepth(fetch);
    return {threadIdx.x / kLines + fetch * (kThreads / kLines), threadIdx.x % kLines};
  }

  u32 depth;
  u32 slot;
};

// It has a step in registers, so that the next is on its way while this one is multiplied.
class Feed {
 public:
  DEVICE Feed(const Correlation& a, Index first_channel) : a_(a), first_channel_(first_channel) {}

  DEVICE void Fetch(const Spot* lines, const Spot* depths) {
    UNROLL for (int i = 0; i < LeftPanel::kFetches; ++i) {
      const Spot line = lines[Cell::OfLeft(i).slot];
      const Spot depth = depths[Cell::OfLeft(i).depth];
      left_step_[i] = a_.ReadSource(line, depth);
    }
    const Spot depth = depths[Cell::AlongDepth(0).depth];
    UNROLL for (int i = 0; i < RightPanel::kFetches; ++i) {
      const Index channel = first_channel_ + Cell::AlongDepth(i).slot;
      const bool exists = depth.exists() & (channel < Index(a_.outputs.value));
      right_step_[i] = exists ? a_.ReadRight(channel, depth) : Element{};
    }
  }

  DEVICE void Publish(LeftPanel& left, RightPanel& right) const {
    UNROLL for (int i = 0; i < LeftPanel::kFetches; ++i) {
      left.Put(Cell::OfLeft(i).depth, Cell::OfLeft(i).slot, left_step_[i]);
    }
    UNROLL for (int i = 0; i < RightPanel::kFetches; ++i) {
      right.Put(Cell::AlongDepth(i).depth, Cell::AlongDepth(i).slot, right_step_[i]);
    }
  }

 private:
  const Correlation& a_;
  Index first_channel_;
  Element left_step_[LeftPanel::kFetches];
  Element right_step_[RightPanel::kFetches];
};

// Two blocks share a multiprocessor where their registers allow it.
constexpr int kResidents = kWide || sizeof(Factor) == 8 ? 1 : 2;

extern "C" __global__ void __launch_bounds__(kThreads, kResidents) convolve_tiles(const Tiles a) {
  Index block = BlockIndex();
  const Index first_channel = a.channel_tiles.Peel(block) * kChannels;
  Windows windows(a, block);
  const Index first_line = a.line_tiles.Peel(block) * kLines;
  const Index piece = a.pieces.Peel(block);
  windows.group = block;
  if (windows.group >= a.groups.value) return;

  __shared__ Spot lines[kLines];
  __shared__ Spot depths[kThreads];
  __shared__ LeftPanel left_panels[2];
  __shared__ RightPanel right_panels[2];
  if (threadIdx.x < kLines) {
    const Index line = first_line + LineInSlot(threadIdx.x);
    lines[threadIdx.x] = kFindsFilters ? windows.Tap(line) : windows.Window(line);
  }

  // A warp is 8 owners of lines by 4 of channels, so that each of its reads is one transaction.
  const u32 line_owner = threadIdx.x % 8 + threadIdx.x / 32 % 2 * 8;
  const u32 channel_owner = threadIdx.x / 8 % 4 + threadIdx.x / 64 * 4;
  const Index begin = piece * Index(a.piece_length);
  const Index end = Lesser(begin + Index(a.piece_length),
                           kFindsFilters ? windows.window_count() : windows.tap_count());
  Feed feed(a, first_channel);
  Factor sums[kOwnChannels][kOwnLines] = {};
  // A piece is never empty. Each but the last is a whole number of steps.
  ROLLED for (Index first = begin; first < end; first += kThreads) {
    const Index own = first + threadIdx.x;
    depths[threadIdx.x] = kFindsFilters ? windows.Window(own) : windows.Tap(own);
    __syncthreads();
    const u32 steps = (u32(Lesser<Index>(end - first, kThreads)) + kStep - 1) / kStep;
    feed.Fetch(lines, depths);
    ROLLED for (u32 step = 0; step < steps; ++step) {
      LeftPanel& left_panel = left_panels[step % 2];
      RightPanel& right_panel = right_panels[step % 2];
      feed.Publish(left_panel, right_panel);
      __syncthreads();
      if (step + 1 < steps) feed.Fetch(lines, depths + (step + 1) * kStep);
      UNROLL for (int depth = 0; depth < kStep; ++depth) {
        Factor left[kOwnLines];
        Factor right[kOwnChannels];
        left_panel.Get(depth, line_owner, left);
        right_panel.Get(depth, channel_owner, right);
        UNROLL for (int j = 0; j < kOwnChannels; ++j) {
          UNROLL for (int i = 0; i < kOwnLines; ++i) sums[j][i] =
              fma(left[i], right[j], sums[j][i]);
        }
      }
    }
  }

  UNROLL for (int i = 0; i < kOwnLines; ++i) {
    const Spot line = lines[LeftPanel::SlotOf(line_owner, i)];
    UNROLL for (int j = 0; j < kOwnChannels; ++j) {
      const Index channel = first_channel + RightPanel::SlotOf(channel_owner, j);
      if (line.exists() && channel < Index(a.outputs.value))
        a.Store(piece, channel, line, sums[j][i]);
    }
  }
}
