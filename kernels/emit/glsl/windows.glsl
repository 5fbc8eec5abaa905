// What convolution and pooling share.

// As ir::Slide.
struct Slide {
  Divisor image;
  Divisor places;
  Divisor taps;
  Divisor stride;
  u64 dilation;
  u64 padding;
};

ARGUMENTS OfWindows {
  AFTER(kSkeletonWords) Slide slides[2];
  // Those of an operand with three axes are the last three.
  i64 operand_strides[kOperands][4];
};
const int kWindowsWords = kSkeletonWords + 28 + 4 * kOperands;

u64 AddressIn(int operand, int element_bytes, Index outer, Index channel, Index y, Index x) {
  const i64 offset = i64(outer) * operand_strides[operand][0] +
                     i64(channel) * operand_strides[operand][1] +
                     i64(y) * operand_strides[operand][2] + i64(x) * operand_strides[operand][3];
  return a.words[1 + operand] + u64(offset) * element_bytes;
}
