// Skeleton::kNonzero. A block takes a piece of the mask. The first pass counts what is true in
// each, and a block of the second starts after the counts of the pieces before its own.

constexpr u32 kStep = kThreads * kLanes;
static_assert(kPacketLength == 16 && kStep <= 1 << 16);

struct Compaction : Piecewise {
  DEVICE Index* counts() const { return Scratch<Index>(); }

  u64 k;
};

// A bit for each boolean, the first lowest.
DEVICE u32 BitsOf(const Packet<boolean>& packet) {
  u32 bits = 0;
  // The product has the lowest bits of the four bytes side by side, in its top byte.
  UNROLL for (int i = 0; i < 4; ++i) bits |= (packet.words[i] * 0x01020408U >> 24 & 15) << 4 * i;
  return bits;
}

DEVICE Count BlockTotal(Index mine) {
  Count total = Count::Start();
  CountBefore(mine, total);
  return total;
}

extern "C" __global__ void __launch_bounds__(kThreads) nonzero_count(const Compaction a) {
  const Index piece = BlockIndex();
  Index mine = 0;
  ROLLED for (Index first = a.Begin(piece); first < a.End(piece); first += kStep) {
    const Packets<boolean> mask = Operand0(a).Load(Tile::Along(a, 0, first));
    UNROLL for (const Packet<boolean>& packet : mask.packets) mine += __popc(BitsOf(packet));
  }
  const Count total = BlockTotal(mine);
  if (threadIdx.x == 0) a.counts()[piece] = total.value;
}

// A step's positions close up in shared memory, so that they are stored as one run.
extern "C" __global__ void __launch_bounds__(kThreads) nonzero_store(const Compaction a) {
  __shared__ u16 found[kStep];
  const Index piece = BlockIndex();
  Index mine = 0;
  for (Index other = threadIdx.x; other < piece; other += kThreads) mine += a.counts()[other];
  Index stored = BlockTotal(mine).value;

  ROLLED for (Index first = a.Begin(piece); first < a.End(piece); first += kStep) {
    const Tile tile = Tile::Along(a, 0, first);
    const Packets<boolean> mask = Operand0(a).Load(tile);
    u32 bits[kPackets];
    Several<Count, kPackets> counts;
    UNROLL for (int p = 0; p < kPackets; ++p) {
      bits[p] = BitsOf(mask.packets[p]);
      counts.at[p].value = __popc(bits[p]);
    }
    Count total = Count::Start();
    const Several<Count, kPackets> before = ScanTeam(counts, total);
    UNROLL for (int p = 0; p < kPackets; ++p) {
      ROLLED for (u32 rest = bits[p], to = before.at[p].value; rest != 0; rest &= rest - 1) {
        found[to++] = tile.sites[p].inner - first + __ffs(rest) - 1;
      }
    }
    __syncthreads();
    for (u32 i = threadIdx.x; i < total.value && stored + i < a.k; i += kThreads) {
      static_cast<i64*>(a.words[0].address)[stored + i] = first + found[i];
    }
    stored += total.value;
  }
}
