// From booleans to the packed grids of Skeleton::kCircuit, and back. A warp takes a word.

struct Packing : Arguments {
  u64 width;
  u64 word_count;
  Divisor row_words;
};

// This thread's bit.
struct Bit {
  DEVICE explicit Bit(const Packing& a) : word(Team(a).index) {
    Index row = word;
    const Index x = a.row_words.Peel(row) * kWarp + threadIdx.x;
    cell = row * a.width + x;
    exists = word < a.word_count && x < a.width;
  }

  Index word;
  Index cell;
  bool exists;
};

extern "C" __global__ void __launch_bounds__(kThreads) circuit_pack(const Packing a) {
  const Bit bit(a);
  const auto* booleans = static_cast<const boolean*>(a.words[1].address);
  const u32 word = __ballot_sync(kWholeWarp, bit.exists && booleans[bit.cell] != 0);
  if (bit.exists && threadIdx.x == 0) static_cast<u32*>(a.words[0].address)[bit.word] = word;
}

extern "C" __global__ void __launch_bounds__(kThreads) circuit_unpack(const Packing a) {
  const Bit bit(a);
  if (!bit.exists) return;
  const u32 word = static_cast<const u32*>(a.words[1].address)[bit.word];
  static_cast<boolean*>(a.words[0].address)[bit.cell] = word >> threadIdx.x & 1;
}
