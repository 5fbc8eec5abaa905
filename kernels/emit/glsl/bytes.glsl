// What the kernels of Skeleton::kBytes share: their arguments, and the checks of
// kernels/bytes/checks.h, which GLSL cannot include.

// As bytes::Form, bytes::Operand and bytes::Flaw.
const i64 kFill = 0, kCopy = 1, kMove = 2, kStringLength = 3, kCompare = 4, kStringCompare = 5, kSum = 6;
const int kSecond = 1, kFirstOffset = 2, kSecondOffset = 3, kCount = 4;
const u32 kExcess = 1, kUnterminated = 2, kEmpty = 3, kOverlap = 4, kOutside = 5;

layout(std430, binding = 0) uniform Ranges {
  u64 scratch;
  u64 results;
  u64 words[5];
  u64 slot;
  // As bytes::Job.
  i64 form;
  i64 ranges;
  i64 sizes[2];
  i64 term;
  i64 span;
  i64 forbids_overlap;
  // -1 for a scalar.
  i64 strides[5];
  // How many share what one cannot do alone. Each kind of kernel says of what.
  i64 helpers;
};

struct Range {
  i64 offsets[2];
  i64 count;
};

i64 Number(int operand, i64 index) {
  if (strides[operand] < 0) return i64(words[operand]);
  return As_int64(Read8(words[operand] + 8 * u64(index * strides[operand])));
}

Range RangeAt(i64 index) {
  return Range(i64[](Number(kFirstOffset, index), Number(kSecondOffset, index)), Number(kCount, index));
}

const int kNumberBits = 58;
const i64 kGreatestNumber = (1L << kNumberBits - 1) - 1;

u64 Low(i64 number, int bits) { return u64(number) & (1UL << bits) - 1; }

u64 Report(u32 flaw, u32 side, i64 first, i64 second) {
  const u64 head = u64(flaw << 3 | side << 2) << kNumberBits;
  const i64vec2 size = i64vec2(first < 0 ? ~first : first, second < 0 ? ~second : second);
  const int bits = kNumberBits / 2;
  if ((size.x | size.y) >> bits - 1 == 0) return head | Low(first, bits) << bits | Low(second, bits);
  const i64 number = clamp(size.y > size.x ? second : first, -kGreatestNumber, kGreatestNumber);
  return head | (size.y > size.x ? 2UL : 1UL) << kNumberBits | Low(number, kNumberBits);
}

bool Fits(i64 offset, i64 count, i64 unit, i64 size) {
  return offset >= 0 && offset <= size && count >= 0 && count <= size && count * unit <= size - offset;
}

// Its report, or 0.
u64 CheckRange(Range range) {
  const i64 first = range.offsets[0];
  const i64 second = range.offsets[1];
  const bool two_sides = form != kFill && form != kStringLength && form < kSum;
  if (!Fits(first, range.count, span, sizes[0])) return Report(kOutside, 0, first, range.count);
  if (two_sides && !Fits(second, range.count, 1L, sizes[1])) {
    return Report(kOutside, 1, second, range.count);
  }
  if (form > kSum && range.count == 0) return Report(kEmpty, 0, first, 0L);
  const i64 gap = abs(first - second);
  return forbids_overlap != 0 && gap < range.count ? Report(kOverlap, 0, gap, range.count) : 0UL;
}

void Fail(u64 report) {
  if (report != 0) atomicMax(Shared8(slot).bits, report);
}

// What a thread loads or stores at once.
const int kChunk = 16;

// A position in a chunk, or the nearer of its ends.
int InChunk(i64 position) { return int(clamp(position, 0L, i64(kChunk))); }

// The bits of a chunk's bytes before `end`.
uvec4 Before(int end) {
  const ivec4 bits = clamp(8 * end - ivec4(0, 32, 64, 96), 0, 32);
  return ~(uvec4(~0U) << bits / 2 << bits / 2);
}

// The chunk at any address. Only its bytes from `begin` to `end` mean anything, and no word is read
// that has none of them.
uvec4 Fetch(u64 address, int begin, int end) {
  const int skew = int(address) & 3;
  if (address % kChunk == 0 && begin == 0 && end == kChunk) return Read16(address);
  u32 parts[5];
  UNROLL for (int i = 0; i < 5; ++i) {
    const bool needed = max(4 * i - skew, begin) < min(4 * i - skew + 4, end);
    parts[i] = needed ? Read4(address - u32(skew) + u32(4 * i)).x : 0;
  }
  return uvec4(parts[0], parts[1], parts[2], parts[3]) >> 8 * skew |
         uvec4(parts[1], parts[2], parts[3], parts[4]) << 1 << 31 - 8 * skew;
}

// The chunk's bytes from `at` on, as far as that word or pair of words goes.
uvec2 BytesAt(uvec4 chunk, int at) {
  return Bits(As_uint64(at < 8 ? chunk.xy : chunk.zw) >> at % 8 * 8);
}
