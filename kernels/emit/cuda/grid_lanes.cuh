// The lanes of a block that is one warp, and where they lie on a grid.

namespace tensord::kernels::grid {

DEVICE int Lane() { return threadIdx.x; }
DEVICE u32 LanesBelow() { return (1U << Lane()) - 1; }
DEVICE u32 Ballot(bool vote) { return __ballot_sync(kWholeWarp, vote); }

DEVICE u32 SumOfLanes(u32 value) {
  UNROLL for (int bit = 1; bit < kWarp; bit *= 2) value += ShuffleXor(value, bit);
  return value;
}

DEVICE u32 MaxOfLanes(u32 value) {
  UNROLL for (int bit = 1; bit < kWarp; bit *= 2) value = Greatest(value, ShuffleXor(value, bit));
  return value;
}

// Divides by a width with a multiplication, which is exact while cell * width is below 2^31.
class RowFinder {
 public:
  DEVICE explicit RowFinder(int width) : reciprocal_(0x7fffffffU / Greatest(width, 1) + 1) {}

  DEVICE int Of(int cell) const { return __umulhi(2 * cell, reciprocal_); }

 private:
  const u32 reciprocal_;
};

}  // namespace tensord::kernels::grid
