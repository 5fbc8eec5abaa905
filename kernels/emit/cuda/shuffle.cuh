// Shuffles of any value whose size is a multiple of 4. The whole warp takes part.

constexpr int kWarp = 32;
constexpr u32 kWholeWarp = 0xffffffff;

template <typename T>
struct WordsOf {
  u32 at[sizeof(T) / 4];
};

// The `value` of lane `source`, counted in this thread's group of `width` lanes and wrapping in it.
template <typename T>
DEVICE T Shuffle(T value, int source, int width = kWarp) {
  auto words = BitCast<WordsOf<T>>(value);
  UNROLL for (u32& word : words.at) {
    word = __shfl_sync(kWholeWarp, word, source & (width - 1), width);
  }
  return BitCast<T>(words);
}

// The `value` of the lane whose number differs from this one's in `bits`.
template <typename T>
DEVICE T ShuffleXor(T value, int bits) {
  auto words = BitCast<WordsOf<T>>(value);
  UNROLL for (u32& word : words.at) word = __shfl_xor_sync(kWholeWarp, word, bits);
  return BitCast<T>(words);
}
