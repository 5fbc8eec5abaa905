// A GPU's Team, as kernels/grid/team.h describes it: one warp. Between calls each lane reads what
// it likes, so a call that writes waits for the others before it starts, too.

namespace tensord::kernels::grid {

class WarpTeam {
 public:
  // What does not fit in `shared_words` goes to `spill`.
  DEVICE WarpTeam(int shared_words, u32* spill) : shared_words_(shared_words), spill_(spill) {}

  template <typename Body>
  static DEVICE void ForEach(int count, Body body) {
    __syncwarp();
    ROLLED for (int i = Lane(); i < count; i += kWarp) body(i);
    __syncwarp();
  }

  // Lanes run on into the next row, so a narrow grid keeps them all busy.
  template <typename Body>
  static DEVICE void ForEachCell(int height, int width, Body body) {
    const RowFinder rows(width);
    ForEach(height * width, [&](int cell) {
      const int y = rows.Of(cell);
      body(y, cell - y * width);
    });
  }

  template <typename Test>
  static DEVICE int Find(int count, Test test) {
    ROLLED for (int base = 0; base < count; base += kWarp) {
      const u32 passed = Ballot(base + Lane() < count && test(base + Lane()));
      if (passed != 0) return base + __ffs(passed) - 1;
    }
    return count;
  }

  template <typename Term>
  static DEVICE u32 Sum(int count, Term term) {
    u32 sum = 0;
    ROLLED for (int i = Lane(); i < count; i += kWarp) sum += term(i);
    return SumOfLanes(sum);
  }

  template <typename Term>
  static DEVICE u32 Max(int count, Term term) {
    u32 greatest = 0;
    ROLLED for (int i = Lane(); i < count; i += kWarp) greatest = Greatest<u32>(greatest, term(i));
    return MaxOfLanes(greatest);
  }

  static PORTABLE_CALL void Accumulate(u32* words, int count) {
    __syncwarp();
    u32 carry = 0;
    ROLLED for (int i = Lane(); i - Lane() < count; i += kWarp) {
      u32 sum = i < count ? words[i] : 0;
      UNROLL for (int distance = 1; distance < kWarp; distance *= 2) {
        const u32 earlier = Shuffle(sum, Lane() - distance);
        if (Lane() >= distance) sum += earlier;
      }
      if (i < count) words[i] = carry + sum;
      carry += Shuffle(sum, kWarp - 1);
    }
    __syncwarp();
  }

  static DEVICE void Add(u32& word, u32 n) { atomicAdd(&word, n); }
  static DEVICE void Raise(u32& word, u32 n) { atomicMax(&word, n); }
  static DEVICE void Or(u32& word, u32 n) { atomicOr(&word, n); }

  // Most of a roomy row is filled, so this stores 16 bytes at a time.
  static PORTABLE_CALL void Fill(Color* to, int count, Color color) {
    constexpr int kPacket = sizeof(uint4);
    const int head = Least<int>(-reinterpret_cast<u64>(to) % kPacket, count);
    const int packets = (count - head) / kPacket;
    const int tail = head + packets * kPacket;
    const u32 word = u8(color) * 0x01010101U;
    __syncwarp();
    if (Lane() < head) to[Lane()] = color;
    for (int i = Lane(); i < packets; i += kWarp) {
      reinterpret_cast<uint4*>(to + head)[i] = {word, word, word, word};
    }
    if (tail + Lane() < count) to[tail + Lane()] = color;
    __syncwarp();
  }

  // A lane has several loads in flight before it stores.
  static PORTABLE_CALL void Copy(Color* to, int pitch, int height, int width, View from) {
    constexpr int kInFlight = 4;
    const RowFinder rows(width);
    const int area = height * width;
    __syncwarp();
    ROLLED for (int first = Lane(); first < area; first += kInFlight * kWarp) {
      Color colors[kInFlight];
      int places[kInFlight];
      UNROLL for (int i = 0; i < kInFlight; ++i) {
        const int cell = first + i * kWarp;
        const int y = rows.Of(cell);
        const int x = cell - y * width;
        places[i] = cell < area ? y * pitch + x : -1;
        colors[i] = cell < area ? from.first[y * from.row_stride + x * from.stride] : 0;
      }
      UNROLL for (int i = 0; i < kInFlight; ++i) {
        if (places[i] >= 0) to[places[i]] = colors[i];
      }
    }
    __syncwarp();
  }

  static PORTABLE_CALL Box Bounds(const Color* cells, int height, int width) {
    // Each is the furthest from the opposite edge.
    int up = 0, back = 0, bottom = 0, right = 0;
    ForEachCell(height, width, [&](int y, int x) {
      if (cells[y * width + x] < 0) return;
      up = Greatest(up, height - y);
      back = Greatest(back, width - x);
      bottom = y + 1;
      right = Greatest(right, x + 1);
    });
    bottom = MaxOfLanes(bottom);
    if (bottom == 0) return {};
    const int top = height - MaxOfLanes(up);
    const int left = width - MaxOfLanes(back);
    return {top, left, bottom - top, int(MaxOfLanes(right)) - left};
  }

  static DEVICE Counts CountColors(const Color* cells, int count) {
    const int own = CountColorOfLane(cells, count);
    Counts counts;
    UNROLL for (int color = 0; color < kColors; ++color) counts.of[color] = Shuffle(own, color);
    return counts;
  }

  // Two copies, so that the first knows its memory to be shared.
  DEVICE int LabelRegions(const Grid& g, Joining joining, Color* cells, Label* labels) const {
    if (g.area() <= shared_words_) {
      return LabelWithForest(Shared(), g.cells, g.area(), g.width, joining, cells, labels);
    }
    return LabelWithForest(spill_, g.cells, g.area(), g.width, joining, cells, labels);
  }

  DEVICE u32* Scratch(int words) const { return words <= shared_words_ ? Shared() : spill_; }

 private:
  static DEVICE u32* Shared() {
    extern __shared__ u32 shared[];
    return shared;
  }

  // A ballot for each bit of the colours gives every lane the cells that have its number.
  static PORTABLE_CALL int CountColorOfLane(const Color* cells, int count) {
    int own = 0;
    ROLLED for (int i = Lane(); i - Lane() < count; i += kWarp) {
      const int color = i < count ? Least<int>(u8(cells[i]), kColors) : kColors;
      u32 same = kWholeWarp;
      UNROLL for (int bit = 1; bit <= kColors; bit *= 2) {
        same &= Ballot((color & bit) != 0) ^ ((Lane() & bit) != 0 ? 0 : kWholeWarp);
      }
      own += __popc(same);
    }
    return own;
  }

  const int shared_words_;
  u32* const spill_;
};

}  // namespace tensord::kernels::grid
