// The steps of Skeleton::kCircuit. A block keeps a tile in shared memory for several steps, and a
// thread takes one word of it in every channel. A tile wraps around on itself. That is right where
// it spans the grid, and elsewhere it spoils only the halo, by one cell a step.

// A thread's place along one side of the grid.
struct Place {
  Index at;
  // It is neither in the halo nor past the end.
  bool is_own;
  // From its place in the tile to the one before, and to the one after.
  int moves[2];
};

// In rows, or in words.
struct Side {
  DEVICE Place Locate(Index& thread, Index& block) const {
    const Index local = length.Peel(thread);
    const Index with_halo = tiles.Peel(block) * (length.value - 2 * halo) + local;
    Index turns = with_halo + size.value - halo;
    const Index at = size.Peel(turns);
    const int last = int(length.value) - 1;
    return {at,
            turns == 1 && local >= halo && local + halo < length.value,
            {local == 0 ? last : -1, int(local) == last ? -last : 1}};
  }

  // Whether the way before (0) or after (1) a place crosses the grid's edge.
  DEVICE bool Crosses(const Place& place, int way) const {
    return place.at == (way == 0 ? 0 : size.value - 1);
  }

  // The grid's, and a tile's with its halo.
  Divisor size;
  Divisor length;
  Divisor tiles;
  u64 halo;
};

struct Steps : Arguments {
  DEVICE u64 key() const {
    if constexpr (kKeyInBuffer) return *static_cast<const u64*>(words[2].address);
    return words[2].bits;
  }

  // Passes take turns between the output and the scratch memory, and the last writes the output.
  DEVICE u32* Copy(u64 passes_after) const {
    return passes_after % 2 == 0 ? static_cast<u32*>(words[0].address) : Scratch<u32>();
  }

  Side x;
  Side y;
  u64 batch;
  u64 grids_in_block;
  u64 width;
  u64 last_bit;
  u64 periodic;
  u64 chance;
  // The launch's.
  u64 first_step;
  u64 steps;
  // The pass's.
  u64 steps_before;
  u64 own_steps;
  u64 passes_after;
};

// The last word of each channel stays 0, and stands for what lies beyond an edge.
using Planes = u32[kChannels][kThreads + 1];

struct Window {
  DEVICE Window(const Steps& a, const Place& x, const Place& y) {
    UNROLL for (int position = 0; position < 9; ++position) {
      const int column = position % 3;
      const int row = position / 3;
      const bool crosses =
          (column != 1 && a.x.Crosses(x, column / 2)) || (row != 1 && a.y.Crosses(y, row / 2));
      const int move = (column == 1 ? 0 : x.moves[column / 2]) +
                       (row == 1 ? 0 : y.moves[row / 2] * int(a.x.length.value));
      places[position] = crosses && a.periodic == 0 ? kThreads : int(threadIdx.x) + move;
    }
    west_top = a.x.Crosses(x, 0) ? u32(a.last_bit) : 31;
    top = a.x.Crosses(x, 1) ? u32(a.last_bit) : 31;
  }

  DEVICE u32 Read(const Planes& planes, int signal) const {
    const auto& plane = planes[signal / 9];
    const int position = signal % 9;
    const u32 middle = plane[places[position / 3 * 3 + 1]];
    if (position % 3 == 1) return middle;
    const u32 beside = plane[places[position]];
    return position % 3 == 0 ? middle << 1 | beside >> west_top : middle >> 1 | beside << top;
  }

  int places[9];
  // The bit of the last cell in the word to the west, and in this one.
  u32 west_top;
  u32 top;
};

// Bit 4a + 2b + c of the answers is that for the inputs a, b and c. It comes to one instruction.
template <int kAnswers>
DEVICE u32 LookUp() {
  return kAnswers == 0 ? 0 : ~0U;
}

template <int kAnswers, typename... Rest>
DEVICE u32 LookUp(u32 first, Rest... rest) {
  constexpr int kHalf = 1 << sizeof...(rest);
  return (first & LookUp<(kAnswers >> kHalf)>(rest...)) |
         (~first & LookUp<kAnswers % (1 << kHalf)>(rest...));
}

// The circuit.
DEVICE void Evaluate(const Planes& planes, const Window& window, u32 (&outputs)[kChannels]);

// The bits up to `top` whose cells take their new state. `counter` is that of the lowest.
DEVICE u32 Draw(const Steps& a, u64 counter, u32 top) {
  const u64 key = a.key();
  u32 changing = 0;
  ROLLED for (u32 bit = 0; bit <= top; ++bit) {
    changing |= u32(Philox(key, counter + bit) >> (64 - kChanceBits) < a.chance) << bit;
  }
  return changing;
}

extern "C" __global__ void __launch_bounds__(kThreads) circuit_steps(const Steps a) {
  __shared__ Planes turns[2];
  Index thread = threadIdx.x;
  Index block = BlockIndex();
  const Place x = a.x.Locate(thread, block);
  const Place y = a.y.Locate(thread, block);
  const Index grid = block * a.grids_in_block + thread;
  const Index row = Lesser(grid, a.batch - 1) * a.y.size.value + y.at;
  const Index rows = a.batch * a.y.size.value;
  const auto word = [&](int channel) { return (channel * rows + row) * a.x.size.value + x.at; };

  const u32* from = a.steps_before == 0 ? static_cast<const u32*>(a.words[1].address)
                                        : a.Copy(a.passes_after + 1);
  UNROLL for (int channel = 0; channel < kChannels; ++channel) {
    turns[0][channel][threadIdx.x] = from[word(channel)];
    if (threadIdx.x == 0) turns[0][channel][kThreads] = turns[1][channel][kThreads] = 0;
  }

  const Window window(a, x, y);
  const u64 first_step = a.first_step + a.words[3].bits * a.steps + a.steps_before;
  u32 changing = ~0U >> (31 - window.top);
  ROLLED for (u32 step = 0; step < u32(a.own_steps); ++step) {
    if (a.chance >> kChanceBits == 0) {
      changing = Draw(a, ((first_step + step) * rows + row) * a.width + 32 * x.at, window.top);
    }
    __syncthreads();
    const Planes& old = turns[step % 2];
    u32 outputs[kChannels];
    Evaluate(old, window, outputs);
    UNROLL for (int channel = 0; channel < kChannels; ++channel) {
      turns[(step + 1) % 2][channel][threadIdx.x] =
          (changing & outputs[channel]) | (~changing & old[channel][threadIdx.x]);
    }
  }

  if (!x.is_own || !y.is_own || grid >= a.batch) return;
  UNROLL for (int channel = 0; channel < kChannels; ++channel) {
    a.Copy(a.passes_after)[word(channel)] = turns[a.own_steps % 2][channel][threadIdx.x];
  }
}
