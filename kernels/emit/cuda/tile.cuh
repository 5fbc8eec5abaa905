// What a thread works on at once: a few packets, each of neighbours along the inner axes.

constexpr int kLanes = kPackets * kPacketLength;

struct Tile {
  // The team's packets lie end to end from `first`.
  static DEVICE Tile Along(const Arguments& a, Index outer, Index first) {
    Tile tile;
    UNROLL for (int p = 0; p < kPackets; ++p) {
      tile.sites[p] = Clip(a, outer, first + (p * blockDim.x + threadIdx.x) * kPacketLength);
    }
    return tile;
  }

  // The packets of the block's teams lie one below another from `first`.
  static DEVICE Tile Across(const Arguments& a, Index first, Index inner) {
    Tile tile;
    UNROLL for (int p = 0; p < kPackets; ++p) {
      tile.sites[p] = Clip(a, first + p * blockDim.y + threadIdx.y, inner);
    }
    return tile;
  }

  static DEVICE Site Clip(const Arguments& a, Index outer, Index inner) {
    const bool inside = outer < a.outer.size() && inner < a.inner.size();
    return {outer, inner, inside ? int(Lesser<Index>(a.inner.size() - inner, kPacketLength)) : 0};
  }

  // Lanes past the end are computed too, from zeros, but must have no effect.
  DEVICE bool Has(int lane) const {
    return lane % kPacketLength < sites[lane / kPacketLength].count;
  }

  Site sites[kPackets];
};

// A value for each lane of a tile, or for each `kShared` of them.
template <typename T, int kShared = 1>
struct Lanes {
  DEVICE T& operator[](int lane) { return values[lane / kShared]; }
  DEVICE T operator[](int lane) const { return values[lane / kShared]; }

  T values[kLanes / kShared];
};

// What one instruction moves. Small elements stay packed until they are used: unpacking would wait
// for the load, and hold up the loads after it.
template <typename T>
struct alignas(kPacketLength * sizeof(T)) Packet {
  static constexpr int kBytes = kPacketLength * sizeof(T);
  static constexpr int kPerWord = sizeof(T) >= 4 ? 1 : (kBytes < 4 ? kBytes : 4) / sizeof(T);
  using Bits = Unsigned<sizeof(T)>;
  using Word = Either<kPerWord == 1, T, Unsigned<kPerWord * sizeof(T)>>;

  static DEVICE bool Fits(const T* address, const Site& site) {
    return site.count == kPacketLength && reinterpret_cast<u64>(address) % kBytes == 0;
  }

  DEVICE T Get(int i) const {
    if constexpr (kPerWord == 1) {
      return words[i];
    } else {
      return BitCast<T>(Bits(words[i / kPerWord] >> Shift(i)));
    }
  }

  // Once for each element, in a packet that started as zeros.
  DEVICE void Set(int i, T x) {
    if constexpr (kPerWord == 1) {
      words[i] = x;
    } else {
      words[i / kPerWord] |= Word(BitCast<Bits>(x)) << Shift(i);
    }
  }

  static DEVICE int Shift(int i) { return i % kPerWord * 8 * sizeof(T); }

  Word words[kPacketLength / kPerWord];
};

template <typename T>
struct Packets {
  DEVICE T operator[](int lane) const {
    return packets[lane / kPacketLength].Get(lane % kPacketLength);
  }

  Packet<T> packets[kPackets];
};
